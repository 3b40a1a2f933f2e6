"""Calls whose meaning has changed between TVM's releases, and what decides which one a text has."""

import re

import numpy as np
import pytest

from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.printer.module import print_module
from compiler.reference.evaluate import evaluate
from tests.support.graphs import graph_text, refusal
from tests.support.programs import function, run

HALVES = np.float32([0.5, 1.5, -2.5, 0.49999997])
ROW = np.float32([[[2, 4, 6, 8, 10]]])
UP_TO_19, UP_TO_21, UP_TO_23 = "from tvm import relay\n", "# tvm.nd.array(x)\n", "# from tvm.script import tir as T\n"
FROM_24, FROM_26 = "# from tvm.script import tirx as T\n", "# out_ty=\n"
NORMALIZE = "R.nn.batch_norm(x, R.const([1.0]), R.const([0.0]), R.const([2.0]), R.const([4.0]), 1, 0.0)[0]"

# The call, its input, a line from before the change, and the result before it and since.
CHANGED = [
    ("R.round(x)", HALVES, UP_TO_23, [1, 2, -3, 0], [0, 2, -2, 0]),
    ("R.nn.avg_pool1d(x, 2, 2, 1)", ROW, UP_TO_19, [2, 5, 9], [1, 5, 9]),
    ("R.nn.avg_pool3d(x, [1, 1, 2], 2, [0, 0, 1])", ROW[None, None], UP_TO_19, [2, 5, 9], [1, 5, 9]),
    ("R.nn.avg_pool1d(x, 2, 2, 1, ceil_mode=True, count_include_pad=False)", ROW, UP_TO_21, [2, 5, 9, 0], [2, 5, 9]),
    (NORMALIZE, np.float32([[2], [8]]), UP_TO_19, [0, 3], [-1, 1]),
]
changed = pytest.mark.parametrize(("call", "x", "older", "before", "since"), CHANGED, ids=[row[0] for row in CHANGED])


def program(call, x):
    return graph_text(f'x: R.Tensor({x.shape}, "{x.dtype}")', call)


def meaning(text, x):
    notes = []
    return evaluate(parse_module(text, notes=notes), {"x": x})["0"].ravel().tolist(), notes


@changed
@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_the_dialect_decides(call, x, older, before, since, target):
    for line, wanted in ((older, before), (FROM_24, since)):
        execution = run(line + program(call, x), {"x": x}, target=target)
        assert (execution.report.check.verdict, execution.report.diagnostics) == ("matches", [])
        np.testing.assert_allclose(execution.outputs["0"].ravel(), wanted, atol=1e-6)


@changed
def test_otherwise_the_newest_decides_and_each_fix_works(call, x, older, before, since):
    for text in (program(call, x), older + FROM_24 + program(call, x)):
        values, (note,) = meaning(text, x)
        assert (values, note.code, note.severity) == (since, "release-assumed", "note")
        assert call in text.split("\n")[note.line - 1]
    for attribute, wanted in zip(re.findall("`(.*?)`", note.fix), (before, since), strict=True):
        written = re.sub(r"\)(\[0\])?$", rf", {attribute})\1", call)
        assert meaning(program(written, x), x) == (wanted, [])


@changed
def test_our_print_has_one_meaning_in_any_dialect(call, x, older, before, since):
    for line, wanted in ((older, before), (FROM_24, since)):
        printed = print_module(parse_module(line + program(call, x)))
        for other in ("", older, FROM_24, "# lowerlab: stage=Parse entry=main\n"):
            assert meaning(other + printed, x) == (wanted, [])


@pytest.mark.parametrize(
    "mark",
    ["# lowerlab: stage=Parse entry=main", "# Imported from ONNX. Edit it freely: the weights are kept, by name."],
)
def test_stored_text_that_leaves_the_attributes_out_keeps_its_meaning(mark):
    kept = [[0, 2, -2, 0], [2, 5, 9], [2, 5, 9], [2, 5, 9], [0, 3]]
    for (call, x, older, *_), wanted in zip(CHANGED, kept, strict=True):
        assert meaning(f"{mark}\n{older}{program(call, x)}", x) == (wanted, [])


@pytest.mark.parametrize(
    ("call", "x"),
    [
        ("R.round(x)", np.int32([1, 2])),
        ("R.nn.avg_pool1d(x, 2)", ROW),
        ("R.nn.avg_pool2d(x, 2, padding=1)", ROW[None]),
        ("R.nn.max_pool1d(x, 3, 2, 1, ceil_mode=True)", ROW),
        ("R.nn.max_pool1d(x, 2, 2, 1, ceil_mode=True)", ROW[..., :4]),
    ],
)
def test_no_note_where_the_releases_agree(call, x):
    assert meaning(program(call, x), x)[1] == []


def test_an_annotation_tells_which_windows_there_are():
    for steps in (3, 4):
        body = f"y: f32[1, 1, {steps}] = R.nn.max_pool1d(x, 2, 2, 1, ceil_mode=True)\nreturn y"
        assert meaning(program(body, ROW), ROW) == ([2, 6, 10, float(np.finfo("float32").min)][:steps], [])


def test_only_a_printed_batch_norm_shows_that_there_was_no_training():
    call = NORMALIZE.replace("1, 0.0)[0]", "axis=1, epsilon=0.0, center=True, scale=True, momentum=0.1)")
    x = np.float32([[2], [8]])
    assert meaning(program(f"y: R.Tuple(f32[2, 1], f32[1], f32[1]) = {call}\nreturn y[0]", x), x) == ([0, 3], [])
    assert meaning(program(f"y = {call}\nreturn y[0]", x), x)[0] == [-1, 1]


@pytest.mark.parametrize("target", ["llvm", "opencl"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("head", "call", "wanted", "is_noted"),
    [
        ('with T.block("b"):', "T.round(A[i])", [1, 2, -3], False),
        ('with T.sblock("b"):', "T.round(A[i])", [0, 2, -2], False),
        ("if True:", "T.round(A[i])", [0, 2, -2], True),
        ("if True:", "T.round_away(A[i])", [1, 2, -3], False),
    ],
)
def test_round_in_a_loop_function(head, call, wanted, is_noted, dtype, target):
    buffer = f'T.Buffer((3,), "{dtype}")'
    text = function(f"A: {buffer}, B: {buffer}", f"for i in range(3):\n    {head}\n        B[i] = {call}")
    execution = run(text, {"A": HALVES[:3].astype(dtype)}, target=target)
    assert (execution.report.check.verdict, execution.outputs["B"].tolist()) == ("matches", wanted)
    assert [each.line for each in execution.report.diagnostics if each.code == "release-assumed"] == [5] * is_noted
    assert ("in the newest TVM" in execution.report.check.reason) == is_noted


@pytest.mark.parametrize("attribute", ["", ", training=True"])
def test_no_batch_norm_trains_in_a_script_that_decomposes_it_for_inference(attribute):
    x = np.float32([[2], [8]])
    text = program(NORMALIZE.replace(")[0]", f"{attribute})[0]"), x)
    script = 'mod = relax.transform.DecomposeOpsForInference()(Module)\nbuilt = tvm.compile(mod, "llvm")\n'
    execution = run(f"{text}\n{script}", {"x": x}, target="llvm")
    assert execution.outputs["0"].ravel().tolist() == [0, 3]
    assert "release-assumed" not in [each.code for each in execution.report.diagnostics]


def test_a_grid_has_its_coordinates_along_axis_1_unless_only_the_last_fits():
    image = np.float32([[[[1, 2], [3, 4]]]])

    def sampled(grid, line=""):
        return meaning(line + program(f"R.image.grid_sample(x, R.const({grid}), align_corners=True)", image), image)

    assert sampled([[[[1.0, -1.0, 1.0]], [[-1.0, 1.0, 1.0]]]]) == ([2, 3, 4], [])
    assert sampled([[[[1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]]]]) == ([2, 3, 4], [])
    either = [[[[1.0, 1.0]], [[-1.0, 1.0]]]]
    assert sampled(either, FROM_26) == sampled(either, UP_TO_23) == ([2, 4], [])
    assert [note.code for note in sampled(either)[1]] == ["release-assumed"]
    error = refusal("x: f32[1, 1, 2, 2], grid: f32[1, 1, 3, 2]", f"{FROM_26}return R.image.grid_sample(x, grid)")
    assert error.code == "shape-mismatch"


@pytest.mark.parametrize(
    "call",
    ["R.nn.pad(x, R.const(7, 'int32'), pad_width=[1, 0], pad_mode='constant')", "R.nn.pad(x, [1, 0], 7, 'constant')"],
)
def test_the_older_order_of_pads_arguments(call):
    assert meaning(program(call, HALVES[:1]), HALVES[:1]) == ([7, 0.5], [])


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_a_reshape_beside_a_size_that_comes_to_0(target):
    text = graph_text("x: f32[n, 2, 3], e: f32[2, 0, 3]", "R.reshape(x, (n, -1)), R.reshape(e, (0, 0, 5))")
    execution = run(text, {"x": np.zeros((0, 2, 3), "float32")}, target=target)
    assert execution.report.check.verdict == "matches"
    assert [each.shape for each in execution.outputs.values()] == [(0, 6), (2, 0, 5)]
