"""The polynomials, against the C library's doubles. The bounds are those that OpenCL sets for a driver."""

import math

import numpy as np
import pytest

from tests.support.programs import function, run

BOUNDS = {"exp": 3, "tanh": 5, "erf": 16, "erfc": 16}  # units in the last place
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 88.72283, 88.72284, -87.33655, -103.972, -103.973, 3.4e38, -3.4e38]


def operands():
    """Every magnitude, and many where the functions bend. The count leaves a ragged end."""
    sizes = np.arange(0, 0x7F800000, 40_009, dtype=np.uint32).view(np.float32)
    bends = np.concatenate([np.linspace(-11, 11, 100_001), np.linspace(-105, 90, 50_000)])
    return np.concatenate([sizes, -sizes, bends, SPECIAL]).astype(np.float32)


def exactly(name, x):
    return np.array([math.inf if name == "exp" and each > 700 else getattr(math, name)(each) for each in x.tolist()])


@pytest.mark.parametrize("target", ["opencl", "llvm"])
def test_each_is_as_accurate_as_a_drivers(target):
    x = operands()
    buffers = ", ".join(f"{name}: T.Buffer(({len(x)},))" for name in ("X", *map(str.upper, BOUNDS)))
    nests = "\n".join(
        f'for i in range({len(x)}):\n    with T.block("{name}"):\n        v = T.axis.remap("S", [i])\n'
        f"        {name.upper()}[v] = T.{name}(X[v])"
        for name in BOUNDS
    )
    execution = run(function(buffers, nests), {"X": x}, target=target)
    for name, bound in BOUNDS.items():
        assert ("%rounded" if target == "llvm" else f"polynomial_{name}_") in getattr(execution.report.sources, target)
        got, wanted = execution.outputs[name.upper()], exactly(name, x)
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = wanted.astype(np.float32)
            errors = np.abs(got - wanted) / np.spacing(np.abs(rounded))
        is_finite = np.isfinite(rounded)
        assert errors[is_finite].max() <= bound, name
        np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
        np.testing.assert_array_equal(np.signbit(got[is_finite]), np.signbit(rounded[is_finite]))


def test_a_function_with_no_vectors_keeps_the_drivers():
    text = function("A: T.Buffer((8,)), B: T.Buffer((8,))", "for i in range(8):\n    B[i] = T.exp(A[i])")
    assert "= exp(" in run(text).report.sources.opencl
