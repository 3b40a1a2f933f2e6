import math

import numpy as np
import pytest

from compiler.ir.intrinsics import INTRINSICS
from compiler.reference.arithmetic import intrinsic

NAN, INF = math.nan, math.inf
LOWEST = -(2**31)

CASES = [
    ("a + b", "uint8", [200, 255], [100, 1], "uint8", [44, 0]),
    ("(a * b) // b", "int8", [100, 3], [2, 2], "int8", [-28, 3]),
    ("a // b", "int32", [-7, 7, LOWEST], [2, -2, -1], "int32", [-4, -4, LOWEST]),
    ("a % b", "int32", [-7, 7, LOWEST], [2, -2, -1], "int32", [1, -1, 0]),
    ("T.truncdiv(a, b)", "int32", [-7, 7, LOWEST], [2, -2, -1], "int32", [-3, -3, LOWEST]),
    ("T.truncmod(a, b)", "int32", [-7, 7, LOWEST], [2, -2, -1], "int32", [-1, 1, 0]),
    ("T.truncdiv(a, b)", "int64", [2**62 + 3], [2], "int64", [2**61 + 1]),
    ("a << b", "int32", [1, 1], [31, 33], "int32", [LOWEST, 2]),
    ("a >> b", "int8", [-128, 64], [1, 9], "int8", [-64, 32]),
    ("a >> b", "uint8", [128], [1], "uint8", [64]),
    ("T.popcount(a)", "int32", [-1, 5], [0, 0], "int32", [32, 2]),
    ("T.clz(a)", "int32", [0, 1, -1, 256], [0] * 4, "int32", [32, 31, 0, 23]),
    ("(a + b) - a", "float16", [2048], [1], "float16", [0]),
    ("T.max(a, b)", "float32", [NAN, 1, 1], [1, NAN, 2], "float32", [NAN, NAN, 2]),
    ("T.nearbyint(a)", "float32", [0.5, 1.5, -2.5], [0] * 3, "float32", [0, 2, -2]),
    ('T.Cast("int32", a)', "float32", [NAN, 3e9, -INF, -2.9], [0] * 4, "int32", [0, 2**31 - 1, LOWEST, -2]),
    ('T.Cast("uint64", a)', "float64", [-1, 2.0**64, 2.0**63], [0] * 3, "uint64", [0, 2**64 - 1, 2**63]),
    ('T.Cast("bool", a)', "int32", [256, 0], [0, 0], "bool", [True, False]),
    ('T.reinterpret("uint32", a)', "float32", [1, -0.0], [0, 0], "uint32", [0x3F800000, 0x80000000]),
    ("T.if_then_else(b != 0, a // b, -1)", "int32", [6, 6], [0, 3], "int32", [-1, 2]),
    ("b != 0 and a // b > 1", "int32", [6, 6], [0, 3], "bool", [False, True]),
    ("b == 0 or a // b > 2", "int32", [6, 6], [0, 3], "bool", [True, False]),
]


@pytest.mark.parametrize(("text", "dtype", "a", "b", "result_type", "wanted"), CASES)
@pytest.mark.parametrize("serial", [False, True], ids=["lanes", "scalars"])
def test_meaning(program, text, dtype, a, b, result_type, wanted, serial):
    n = len(a)
    outputs = program(
        f'A: T.Buffer(({n},), "{dtype}"), B: T.Buffer(({n},), "{dtype}"), Y: T.Buffer(({n},), "{result_type}"), '
        'last: T.Buffer((1,), "int32")',
        f"""
        for i in range({n}):
            a = A[i]
            b = B[i]
            Y[i] = {text}
            {"last[0] = i" if serial else ""}
        """,
    ).run(A=np.array(a, dtype), B=np.array(b, dtype))
    np.testing.assert_array_equal(outputs["Y"], np.array(wanted, result_type), strict=True)


@pytest.mark.parametrize("name", [name for name in INTRINSICS if hasattr(math, name)])
def test_intrinsics_agree_with_the_c_library(name):
    arguments = [1.25 if name == "acosh" else 0.75, -1.5][: INTRINSICS[name].arity]
    result = intrinsic(name, [np.full(2, argument, np.float32) for argument in arguments])
    assert result.dtype == (bool if INTRINSICS[name].returns_bool else np.float32)
    assert result[0] == np.float32(getattr(math, name)(*arguments))


def test_division_by_zero_names_the_iteration(program):
    divide = program('B: T.Buffer((3,), "int32"), Y: T.Buffer((3,), "int32")', "for i in range(3):\n  Y[i] = 6 % B[i]")
    fault = divide.fault({"B": np.int32([1, 2, 0])})
    assert (fault.code, fault.line) == ("division-by-zero", 4)
    assert "`i` = 2" in fault.message
