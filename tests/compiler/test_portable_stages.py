"""A stage's text, with the constants that its job kept, gives the program's own outputs."""

import numpy as np
import pytest

from compiler import stage_constants
from compiler.common.arrays import pack_arrays
from compiler.compile import compile_request
from compiler.engines.tracing import Progress
from compiler.frontends.tvmscript.module import parse_module
from compiler.job.options import Options
from compiler.job.requests import Compile, request_for
from compiler.job.submission import Submission
from compiler.reference.inputs import draw_inputs
from compiler.reference.seeding import read_seeding
from examples import EXAMPLES
from tests.support.corpus import VALID
from tests.support.dense_model import ANSWER, WEIGHTS, X, dense
from tests.support.programs import compiled, function, machine, run, stage_text

FOLDED = """
@R.function
def main(x: R.Tensor((4, 16), "float32")):
    w: R.Tensor((16, 16), "float32") = R.permute_dims(Module.constants["w"])
    return R.matmul(x, w)

I.constant("w", shape=(16, 16), dtype="float32")
"""
RENAMED = """
def @main(%input.1: Tensor[(2, 8), float32], %class: Tensor[(4, 8), float32]) {
  nn.dense(%input.1, %class)
}
"""


def lowered(program, inputs=None, constants=None, **options):
    """The compilation, and the arrays that a worker would keep for it."""
    kept = [constants]
    archives = [None if arrays is None else pack_arrays(arrays) for arrays in (inputs, constants)]
    progress = Progress()
    progress.constants = lambda arrays: kept.append(arrays or kept[-1])
    request = request_for(Submission(program, Options(**options), *archives))
    compilation = compile_request(request, machine(), progress=progress)
    assert compilation.report.status == "ok", compilation.report.diagnostics
    return compilation, kept[-1]


def changed_texts(compilation):
    return [compilation.trace.text(at) for at, each in enumerate(compilation.report.passes) if each.changed]


def assert_same_expectation(first, again):
    assert again.bundle, again.report.diagnostics
    for key, expected in first.bundle.expected.items():
        size = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
        tolerance = 1e-2 if expected.dtype == "float16" else 1e-4
        np.testing.assert_allclose(again.bundle.expected[key].ravel(), expected.ravel(), tolerance, tolerance * size)


def test_every_stage_of_a_model_gives_its_answer():
    compilation, kept = lowered(dense().SerializeToString(), {"input.1": X})
    assert all(stage.is_portable for stage in compilation.trace.stages) and kept.keys() > WEIGHTS.keys()
    for text in (compilation.report.model.text, *changed_texts(compilation)):
        again, _ = lowered(text.encode(), {"input.1": X}, kept)
        assert again.report.caveats == []
        np.testing.assert_allclose(again.bundle.expected["0"], ANSWER, rtol=1e-4, atol=1e-4)


def test_large_constants_are_kept_only_for_the_stage_that_is_asked_for(monkeypatch):
    monkeypatch.setattr(stage_constants, "SMALL_BYTES", 0)
    model = dense().SerializeToString()
    compilation, kept = lowered(model)
    last = len(compilation.trace.stages) - 1
    assert kept.keys() == WEIGHTS.keys()
    assert (compilation.trace.stages[0].is_portable, compilation.trace.stages[last].is_portable) == (True, False)
    asked, kept = lowered(model, keep_constants=last)
    assert asked.trace.stages[last].is_portable and not kept.keys() & WEIGHTS.keys()
    assert_same_expectation(compilation, lowered(asked.trace.text(last).encode(), constants=kept)[0])


def test_weights_that_came_among_the_inputs_outlive_their_folding():
    inputs = {"w": np.arange(256, dtype="float32").reshape(16, 16)}
    compilation, kept = lowered(FOLDED.encode(), inputs)
    again, _ = lowered(stage_text(compilation, "MakePackedAPI").encode(), inputs, kept)
    assert again.report.caveats == []
    assert_same_expectation(compilation, again)


def test_given_inputs_come_before_kept_weights():
    zeros, ones = ({"w": np.full((16, 16), each, "float32")} for each in (0, 1))
    assert not lowered(FOLDED.encode(), zeros, ones)[0].bundle.expected["0"].any()


@pytest.mark.parametrize("size", [4, 16], ids=["printed", "named"])
def test_a_stage_that_was_made_from_stand_ins_has_the_same_ones_and_says_so(size):
    compilation, kept = lowered(FOLDED.replace("16", str(size)).encode())
    for text in changed_texts(compilation):
        again, _ = lowered(text.encode(), constants=kept)
        assert_same_expectation(compilation, again)
        assert again.report.caveats == ["seeded stand-in weights were used"]


def test_the_verdict_itself_says_that_stand_ins_were_used():
    check = run(FOLDED).report.check
    assert check.verdict == "matches" and "seeded stand-in weights" in check.reason


@pytest.mark.parametrize("text", [RENAMED, *(each.source for each in EXAMPLES if each.name in ("matmul", "mlp"))])
def test_every_stage_draws_the_programs_own_inputs(text):
    compilation = compiled(text, prepare=True, seed=3)
    for stage in changed_texts(compilation):
        assert_same_expectation(compilation, compiled(stage, prepare=True, seed=3))


@pytest.mark.parametrize("case", VALID, ids=str)
def test_every_stage_draws_the_same_inputs_across_the_corpus(case):
    program = case.program if isinstance(case.program, bytes) else case.program.encode()
    first = compile_request(Compile(Submission(program, Options(**case.options))), machine())
    wanted = draw_inputs(first.after("Parse"), {}, Options())[0].values()
    for text in changed_texts(first):
        seeding, stage = read_seeding(text), parse_module(text)
        drawn, _ = draw_inputs(stage, {}, Options(), seeding.inputs)
        for again, array in zip(list(drawn.values())[: len(wanted)], wanted, strict=True):
            np.testing.assert_array_equal(again.ravel(), array.ravel(), err_msg=text)


GATHER = function(
    'A: T.Buffer((100,), "float32"), I: T.Buffer((8,), "int32"), B: T.Buffer((8,), "float32")',
    "for i in range(8):\n    B[i] = A[I[i]]",
)


def test_inputs_are_drawn_afresh_once_a_size_is_edited():
    text = stage_text(compiled(GATHER), "Parse")
    assert run(text.replace("(100,)", "(3,)")).report.check.verdict == "matches"


@pytest.mark.parametrize("damage", ['"highest": "x', '"fan_in": -1, "highest"', '"lowest": NaN, "highest"'])
def test_a_damaged_comment_is_pointed_at(damage):
    text = stage_text(compiled(GATHER), "Parse").replace('"highest"', damage)
    error = compiled(text).report.diagnostics[0]
    assert error.code == "syntax" and damage in text.split("\n")[error.line - 1]
    assert run("\n".join(line for line in text.split("\n") if damage not in line)).report.status == "ok"
