"""Sizes that are read from data, branches of unequal shape, and loops, from Relax text to a running program."""

from dataclasses import replace

import numpy as np
import pytest

from compiler.execute import execute
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.printer.module import print_module
from compiler.reference.constants import unprinted_constants
from tests.support.graphs import graph_text, refusal
from tests.support.programs import compiled, run, stage_text

X = np.float32([[3, -1, 0, 2], [-2, 2, 5, -7], [0, 0, 3, 1]])

POSITIVE = graph_text(
    "x: f32[n, 4]",
    """
    m = T.int64()
    places = R.match_cast(R.nonzero(x > 0.0), R.Tensor((2, m), "int64"))
    picked = R.gather_nd(x, R.permute_dims(places))
    return R.exp(picked - R.max(x)), R.sum(picked), R.reshape(places, (m * 2,))
    """,
)
UNEQUAL = graph_text(
    "x: f32[n, 4]",
    """
    if R.sum(x) > 0.0:
        y = R.unique(x)
    else:
        y = R.reshape(x, (-1,))
    return y + 1.0
    """,
)
HALVING = graph_text(
    "x: f32[n, 4]",
    """
    state = (R.max(x) > 1.0, R.const(0, "int32"), x, R.zeros_like(x))
    while state[0]:
        half = state[2] * 0.5
        state = (R.max(half) > 1.0, state[1] + 1, half, state[2])
    return state[1], state[2], state[3]
    """,
)
FROM_A_SHAPE = graph_text(
    "x: f32[n, 4]",
    """
    count = R.sum(R.astype(x > 0.0, "int64"))
    shape = R.tensor_to_shape(R.stack((count, count + 1)))
    return R.ones(shape, "int32")
    """,
)
COUNTED_IN_A_LOOP = graph_text(
    "x: f32[n, 4]",
    """
    state = (R.const(True), R.const(0.0), R.const(0.0))
    while state[0]:
        above = R.gather_nd(x, R.permute_dims(R.nonzero(x > state[1])))
        state = (state[1] < 2.0, state[1] + 1.0, state[2] + R.sum(above))
    return state[2]
    """,
)


def halved(x):
    count, before = 0, np.zeros_like(x)
    while x.max() > 1:
        count, before, x = count + 1, x, x / 2
    return np.int32(count), x, before


PROGRAMS = {
    "positive": (POSITIVE, lambda x: (np.exp(x[x > 0] - x.max()), x[x > 0].sum(), np.ravel(np.nonzero(x > 0)))),
    "unequal": (UNEQUAL, lambda x: [(np.unique(x) if x.sum() > 0 else x.ravel()) + 1]),
    "halving": (HALVING, halved),
    "from a shape": (FROM_A_SHAPE, lambda x: [np.ones(((x > 0).sum(), (x > 0).sum() + 1), np.int32)]),
    "counted in a loop": (COUNTED_IN_A_LOOP, lambda x: [sum(x[x > limit].sum() for limit in range(3))]),
}


def assert_gives(execution, wanted):
    assert (execution.report.status, execution.report.check.verdict) == ("ok", "matches"), execution.report.diagnostics
    for output, each in zip(execution.outputs.values(), wanted, strict=True):
        np.testing.assert_allclose(output, each, rtol=1e-5, strict=True)


@pytest.mark.parametrize("options", [{}, {"target": "llvm", "call_type": "packed"}], ids=["opencl", "llvm"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_follows_its_data(name, options):
    text, meaning = PROGRAMS[name]
    for x in (X, -abs(X)):
        assert_gives(run(text, {"x": x}, **options), meaning(x))


@pytest.mark.parametrize("name", ["positive", "unequal", "halving"])
def test_every_stage_parses_back_and_means_the_same(name):
    text, meaning = PROGRAMS[name]
    compilation = compiled(text, {"x": X}, prepare=True, bisect=True)
    trace, passes = compilation.trace, compilation.report.passes
    for number in (number for number, summary in enumerate(passes) if summary.changed):
        assert print_module(parse_module(trace.text(number))) == trace.body(number), passes[number].name
        assert not number or passes[number].judged == "same", passes[number].name
    for number in (number for number, each in enumerate(passes) if each.name in ("PlanDevices", "MakePackedAPI")):
        constants = unprinted_constants(compilation.stages[number].module)
        assert_gives(run(trace.text(number), {"x": X}, constants=constants), meaning(X))


def test_the_host_allocates_only_after_it_has_read_the_size():
    compilation = compiled(POSITIVE)
    assert "R.to_vdevice(" in stage_text(compilation, "PlanDevices")
    main = stage_text(compilation, "PlanMemory").partition("def main(")[2]
    assert main.index("T.copy(") < main.index("found: T.int64") < main.index("T.alloc_buffer((2, found)")


def test_an_output_that_does_not_fit_is_given_more_room():
    compilation = compiled(POSITIVE, {"x": X}, prepare=True)
    bundle = compilation.bundle
    cramped = {each.name: bundle.values[each.name][:1] for each in bundle.program.arguments if each.shape_holder}
    assert len(cramped) == 2
    execution = execute(replace(bundle, values=bundle.values | cramped), compilation.report)
    assert_gives(execution, PROGRAMS["positive"][1](X))


@pytest.mark.parametrize("is_judged", [True, False])
def test_a_negative_size_stops_the_program(is_judged):
    text = graph_text("count: i32[]", 'n = R.read_size(count)\nreturn R.ones((n,), "int8")')
    if is_judged:
        report = run(text, {"count": np.int32(-3)}).report
    else:
        compilation = compiled(text, {"count": np.int32(3)}, prepare=True)
        values = compilation.bundle.values | {"count": np.array(-3, np.int32)}
        report = execute(replace(compilation.bundle, values=values), compilation.report).report
    assert (report.diagnostics[0].code, report.diagnostics[0].line) == ("assertion-failed", 5)


def test_a_size_is_checked_before_a_tensor_of_it_is_computed_into_an_output():
    text = graph_text("x: f32[n, 4]", "R.reshape(R.nonzero(x > 0.0), (4,))")
    main = stage_text(compiled(text), "AOTLowerMain").partition("def main(")[2]
    assert main.index("found: T.int64") < main.index("cannot reshape") < main.index("Module.nonzero(")


def test_each_call_of_a_function_reads_its_own_size():
    total = "@R.function\ndef total(t: f32[a, 4]):\n    return R.sum(R.nonzero(t > 0.0))\n"
    text = graph_text("x: f32[n, 4]", "Module.total(x), Module.total(R.negative(x))", total)
    assert_gives(run(text, {"x": X}, target="llvm"), [np.sum(np.nonzero(each > 0)) for each in (X, -X)])


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("n = R.read_size(x)\nreturn x", "dtype-mismatch", "one integer"),
        ("return R.ones((R.read_size(x),), 'int8')", "syntax", "gives a size a name"),
        ("s = (x, x)\nwhile s[0]:\n    s = (x, x)\nreturn x", "dtype-mismatch", "A condition is a bool"),
        ("while R.sum(x) > 0.0:\n    x = x - 1.0\nreturn x", "syntax", "first item of a tuple"),
        (
            "s = (R.const(True), x)\nwhile s[0]:\n    s = (s[0], R.concat((s[1], x)))\nreturn s[1]",
            "shape-mismatch",
            "its body gives",
        ),
        (
            "s = (R.const(True),)\nwhile s[0]:\n    x = x - 1.0\n    s = (R.max(x) > 0.0,)\nreturn x",
            "syntax",
            "carried",
        ),
        ("if R.sum(x) > 0.0:\n    y = x\nelse:\n    y = R.sum(x)\nreturn y", "unsupported", "different ranks"),
    ],
)
def test_a_mistake_is_explained(body, code, words):
    diagnostic = refusal("x: f32[3]", body)
    assert diagnostic.code == code and words in diagnostic.message and diagnostic.line
