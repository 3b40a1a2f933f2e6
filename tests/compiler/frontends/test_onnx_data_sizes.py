"""ONNX models whose sizes, branches and loops follow their data, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import lowerlab
from compiler.common.diagnostic import DiagnosticError
from tests.support.programs import run

X = np.float32([3, -1, 0, 2, -2, 2, 5, -7, 0, 0, 3, 1])
COUNT = "positive = Greater(x, zero)\nones = Cast<to=7>(positive)\ncount = ReduceSum<keepdims=1>(ones)\n"
CONSTANTS = """
    zero = Constant<value_float=0.0>()
    half = Constant<value_float=0.5>()
    one = Constant<value_int=1>()
    minus = Constant<value_ints=[-1]>()
    front = Constant<value_ints=[0]>()
    four = Constant<value_ints=[4]>()
    scalar = Constant<value=int64[0] {}>()
    yes = Constant<value=bool {1}>()
"""
MODELS = {
    "a mask": "found = NonZero(positive)\nrows = Transpose(found)\ny = GatherND(x, rows)",
    "a range": "top = ReduceMax<keepdims=0>(x)\ny = Range(zero, top, half)",
    "the best few": "y, places = TopK(x, count)",
    "the best of those found": """
        kept = Compress(x, positive)
        length = Shape(kept)
        k = Min(length, four)
        y, places = TopK(kept, k)""",
    "a reshape": "shape = Concat<axis=0>(count, minus)\nrows = Reshape(x, shape)\ny = ReduceMax(rows, front)",
    "a slice from the end": "start = Neg(count)\nend = Shape(x)\ny = Slice(x, start, end)",
    "an expansion": "shape = Concat<axis=0>(count, four)\ntop = ReduceMax(x)\ny = Expand(top, shape)",
    "a size of 1 that broadcasts": """
        top = ReduceMin(x)
        best = Equal(x, top)
        single = Compress(x, best)
        y = Sub(x, single)""",
    "unique values as they come": "y, first, inverse, counts = Unique<sorted=0>(x)",
    "unequal branches": """
        any = Greater(count, front)
        y = If(any) <
            then_branch = some () => (float[?] a) { a = Compress(x, positive) },
            else_branch = none () => (float[?] b) { b = Concat<axis=0>(x, x) }
        >""",
    "a computed number of trips": """
        trips = Reshape(count, scalar)
        last, y = Loop(trips, , x) <body = step (int64 i, bool c, float[?] v) => (bool d, float[?] w, float[?] row) {
            d = Identity(c)
            w = Mul(v, half)
            row = Neg(w)
        }>""",
    "a loop that stops itself": """
        last, y = Loop(, yes, x) <body = step (int64 i, bool c, float[?] v) => (bool d, float[?] w, float[?] row) {
            w = Mul(v, half)
            top = ReduceMax<keepdims=0>(w)
            d = Greater(top, half)
            row = Identity(w)
        }>""",
}


def model(body, parameters="float[n] x"):
    head = f'<ir_version: 10, opset_import: ["" : 21]>\nmain ({parameters}) => (y)'
    return onnx.parser.parse_model(f"{head} {{{CONSTANTS}{COUNT}{body}\n}}").SerializeToString()


def assert_as_onnx_runtime(program, inputs, **options):
    execution = run(program, inputs, **options)
    report = execution.report
    assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics
    (wanted,) = onnxruntime.InferenceSession(program).run(None, inputs)
    assert execution.outputs["0"].shape == wanted.shape or not wanted.size + execution.outputs["0"].size
    np.testing.assert_allclose(execution.outputs["0"].ravel(), wanted.ravel(), rtol=1e-6)
    return [each.code for each in report.diagnostics]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_follows_its_data_and_is_not_specialised(name):
    assert "specialised" not in assert_as_onnx_runtime(model(MODELS[name]), {"x": X})
    assert "specialised" not in assert_as_onnx_runtime(model(MODELS[name]), {"x": -abs(X)}, target="llvm")


def test_a_state_that_grows_is_unrolled_on_the_given_data():
    growing = """
        trips = Reshape(count, scalar)
        y = Loop(trips, , x) <body = step (int64 i, bool c, float[?] v) => (bool d, float[?] w) {
            d = Identity(c)
            start = Unsqueeze(i, front)
            end = Add(start, one)
            piece = Slice(x, start, end)
            w = Concat<axis=0>(v, piece)
        }>"""
    assert "specialised" in assert_as_onnx_runtime(model(growing), {"x": X}, target="llvm")


@pytest.mark.parametrize(
    "use",
    [
        "y, places = TopK(kept, four)",
        "y = Gather(kept, front)",
        "y = ArgMax(kept)",
        'widths = Concat<axis=0>(four, four)\ny = Pad<mode="edge">(kept, widths)',
    ],
)
def test_the_program_itself_stops_if_too_little_is_found(use):
    with lowerlab.load(model(f"kept = Compress(x, positive)\n{use}"), target="llvm") as call:
        call(X)
        with pytest.raises(DiagnosticError, match="needs an"):
            call(-abs(X))


@pytest.mark.parametrize(("lowest", "target"), [(0.6, "opencl"), (2.0, "llvm"), (None, "llvm")])
def test_suppression_among_many_boxes(lowest, target):
    random = np.random.default_rng(1)
    inputs = {"x": X, "boxes": random.random((2, 150, 4), np.float32), "scores": random.random((2, 3, 150), np.float32)}
    body = f"""
        most = Constant<value_ints=[20]>()
        overlap = Constant<value_floats=[0.3]>()
        lowest = Constant<value_floats=[{lowest or 0.0}]>()
        y = NonMaxSuppression(boxes, scores, most, overlap{", lowest" * bool(lowest)})"""
    program = model(body, "float[n] x, float[2, m, 4] boxes, float[2, 3, m] scores")
    assert_as_onnx_runtime(program, inputs, target=target)
