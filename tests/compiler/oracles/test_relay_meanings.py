"""What drawn calls do not show of Relay: older releases, faulty indices and sizes, and values that must be exact."""

import numpy as np
import pytest

from tests.support.programs import checked_outputs, compiled, refusal, run, stage_text

on_both_targets = pytest.mark.parametrize("target", ["llvm", "opencl"])
A, SQUARE = np.arange(6, dtype="float32").reshape(1, 2, 3), np.arange(9, dtype="float32").reshape(1, 3, 3)
BATCH_MATMUL = "nn.batch_matmul(%a, %b)"


def program(body, **inputs):
    params = ", ".join(f"%{name}: Tensor[{array.shape}, {array.dtype}]" for name, array in inputs.items())
    return f"def @main({params}) {{\n{body}\n}}"


def meaning(body, head="", **inputs):
    """The first output, and the lines that have a note."""
    execution = run(head + program(body, **inputs), inputs, target="llvm")
    assert execution.report.check.verdict == "matches", execution.report.diagnostics
    noted = [each.line for each in execution.report.diagnostics if each.code == "release-assumed"]
    return execution.outputs["0"].tolist(), noted


def test_batch_matmul_transposed_before_it_had_the_attribute():
    transposed, plain = (A @ SQUARE.mT).tolist(), (A @ SQUARE).tolist()
    assert meaning(BATCH_MATMUL, a=A, b=A) == ((A @ A.mT).tolist(), [])
    assert meaning(BATCH_MATMUL, a=A, b=A.mT) == ((A @ A.mT).tolist(), [])
    assert meaning(BATCH_MATMUL, "v0.0.4\n", a=A, b=SQUARE) == (transposed, [])
    assert meaning(f"({BATCH_MATMUL}, nn.batch_matmul(%a, %a))", a=A, b=SQUARE) == (transposed, [])
    assert meaning(f"({BATCH_MATMUL}, nn.batch_matmul(%a, %a, transpose_b=True))", a=A, b=SQUARE) == (plain, [])
    assert meaning(BATCH_MATMUL, a=A, b=SQUARE) == (plain, [2])
    assert meaning("nn.batch_matmul(%a, %b, transpose_b=True)", a=A, b=SQUARE) == (transposed, [])
    assert meaning("nn.batch_matmul(%a, %b, transpose_b=False)", a=A, b=SQUARE) == (plain, [])
    assert refusal(program(f"{BATCH_MATMUL} /* span=x:1:1 */", a=A, b=A)).code == "shape-mismatch"


def test_where_chose_rows_before_it_broadcast():
    inputs = {"c": np.array([True, False]), "x": np.ones((2, 2), "int32"), "y": np.zeros((2, 2), "int32")}
    assert meaning("where(%c, %x, %y)", "v0.0.4\n", **inputs) == ([[1, 1], [0, 0]], [])
    assert meaning("where(%c, %x, %y)", **inputs) == ([[1, 0], [1, 0]], [2])
    assert meaning("where(expand_dims(%c, axis=1), %x, %y)", **inputs) == ([[1, 1], [0, 0]], [])


def test_the_default_layout_of_a_transposed_kernel():
    x, square = np.float32([1, 10]).reshape(1, 2, 1, 1), np.float32([[1, 2], [3, 4]]).reshape(2, 2, 1, 1)
    call = "reshape(nn.conv2d_transpose(%x, %w), newshape=[-1])"
    assert meaning(call, x=x, w=square) == ([31, 42], [2])
    assert meaning(call, "v0.0.4\n", x=x, w=square) == ([31, 42], [])
    assert meaning(call, x=x, w=square[:1]) == ([21], [])


@on_both_targets
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("base", [2, 10])
def test_the_logarithm_of_a_power_is_whole(base, dtype, target):
    count = np.finfo(dtype).maxexp if base == 2 else {"float16": 5, "float32": 11, "float64": 23}[dtype]  # all that fit
    x = (float(base) ** np.arange(count)).astype(dtype)
    outputs = checked_outputs(program(f"(floor(log{base}(%x)), ceil(log{base}(%x)))", x=x), {"x": x}, target=target)
    assert [each.tolist() for each in outputs.values()] == [list(range(count))] * 2


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize("call", ["gather(%x, %i, axis=0)", "gather_nd(%x, %i)", "adv_index((%x, %i))"])
def test_an_index_outside_its_axis_is_reported(call, index):
    inputs = {"x": np.float32([1, 2, 3]), "i": np.int32([index])}
    text = program(call, **inputs)
    for each in (text, stage_text(compiled(text), "Parse")):
        error = run(each, inputs, target="llvm").report.diagnostics[0]
        assert (error.code, f"index {index} is outside" in error.message) == ("out-of-bounds", True)
    checked_outputs(text, target="llvm")  # seeded indices are in range


OPEN = """def @main(%a: Tensor[(?, 2), float32], %b: Tensor[(?, 2), float32]) {
  %0 = fn (%p: Tensor[(?, 2), float32], %q: Tensor[(?, 2), float32], Primitive=1) { multiply(%p, %q) + %q };
  %1 = %0(%a + %b, %b);
  subtract(%0(%1, %a), %b)
}"""


@on_both_targets
@pytest.mark.parametrize("rows", [(1, 3), (3, 1), (3, 3), (1, 1)])
def test_an_open_size_of_1_broadcasts(rows, target):
    a, b = (np.arange(2 * count, dtype="float32").reshape(count, 2) + count for count in rows)
    outputs = checked_outputs(OPEN, {"a": a, "b": b}, target=target)
    np.testing.assert_array_equal(outputs["0"], ((a + b) * b + b) * a + a - b, strict=True)


def test_open_sizes_that_do_not_broadcast_are_reported():
    inputs = {"a": np.ones((2, 2), "float32"), "b": np.ones((4, 2), "float32")}
    assert run(OPEN, inputs, target="llvm").report.diagnostics[0].code == "shape-mismatch"


def test_the_stages_of_a_broadcast_go_on_alike():
    inputs = {"a": np.float32([[1, 2]]), "b": np.float32([[3, 4], [5, 6]])}
    wanted = checked_outputs(OPEN, inputs, target="llvm")["0"]
    for stage in ("Parse", "LegalizeOps", "AOTLowerMain"):
        again = checked_outputs(stage_text(compiled(OPEN, target="llvm"), stage), inputs, target="llvm")
        np.testing.assert_array_equal(again["0"], wanted, strict=True)


@pytest.mark.parametrize("condition", [True, False])
def test_a_broadcast_in_one_branch(condition):
    text = "def @main(%a: Tensor[(?), int32], %b: Tensor[(?), int32], %c: bool) { if (%c) { %a + %b } else { %a } }"
    outputs = checked_outputs(text, {"a": np.int32([1, 2]), "b": np.int32([10]), "c": np.array(condition)})
    assert outputs["0"].tolist() == ([11, 12] if condition else [1, 2])
