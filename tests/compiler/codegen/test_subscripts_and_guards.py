"""Programs on which a shortcut of the generated code would give another answer."""

import numpy as np
import pytest

from tests.support.programs import checked_outputs, function

pytestmark = pytest.mark.parametrize("target", ["opencl", "llvm"])


@pytest.mark.parametrize("body", ["B[0] = A[I[0] - I[1]]", "first = I[0]\nsecond = I[1]\nB[0] = A[first - second]"])
def test_a_subscript_that_is_computed_from_data_wraps(target, body):
    text = function('A: T.Buffer((4,)), I: T.Buffer((2,), "int32"), B: T.Buffer((1,))', body)
    inputs = {"A": np.arange(4, dtype=np.float32), "I": np.array([-(2**31), 2**31 - 2], np.int32)}
    assert checked_outputs(text, inputs, target=target)["B"] == [2]


@pytest.mark.parametrize(
    "store",
    [
        "B[i * 4 + v] = T.if_then_else(not (i * 4 + v < 1 or i * 4 + v == 6), A[i * 4 + v], -1)",
        "if not (i * 4 + v < 1 or i * 4 + v == 6):\n            B[i * 4 + v] = A[i * 4 + v]",
        "B[i * 4 + v] = T.if_then_else(A[i * 4 + v] != 0, 100 // A[i * 4 + v], 77)",
    ],
    ids=["choice", "guard", "division"],
)
def test_every_lane_keeps_its_own_condition(target, store):
    buffers = 'A: T.Buffer((12,), "int32"), B: T.Buffer((12,), "int32")'
    text = function(buffers, f"for i in range(3):\n    for v in T.vectorized(4):\n        {store}")
    checked_outputs(text, {"A": np.arange(12, dtype=np.int32)}, target=target)
