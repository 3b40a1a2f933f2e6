"""Cases that are too rare for a generator to draw, or whose fault is smaller than its tolerance."""

import importlib

import numpy as np
import pytest

from tests.support.oracles import require_oracle
from tests.support.programs import checked_outputs, run

CASES = {
    "log2 of its powers": (lambda x: x.log2().floor(), 2 ** np.arange(-20, 100, dtype="float32")),
    "log10 of its powers": (lambda x: x.log10().floor(), 10 ** np.arange(16, dtype="float64")),
    "a large odd power": (lambda x: x ** (2**24 + 1), np.array([-1, 1, -2], "float32")),
    "powers of integers wrap": (lambda x: x**x, np.array([3, 40, 101, -1, -2, 0, 2**62 + 1])),
    "lerp arrives at its end": (lambda x: x[:1].lerp(x[1:], 1.0), np.array([1e9, 1], "float32")),
    "a long float16 logsumexp": (lambda x: x.logsumexp(0), np.zeros(70_000, "float16")),
    "a long float16 variance": (lambda x: x.var(), np.resize(np.array([1, -1], "float16"), 70_000)),
    "a shift by the width": (lambda x: (x << 32) + (x >> 40), np.array([5, -5], "int32")),
}


@pytest.fixture
def torch():
    require_oracle("torch")
    return importlib.import_module("torch")


def exported(torch, function, x, **options):
    from lowerlab.pytorch import saved

    module = torch.nn.Module()
    module.forward = lambda x: function(x)
    return saved(torch.export.export(module, (torch.tensor(x),), **options), None)[0]


@pytest.mark.parametrize("target", ["llvm", "opencl"])
@pytest.mark.parametrize("name", CASES)
def test_the_result_is_exactly_that_of_pytorch(torch, name, target):
    function, x = CASES[name]
    exact = torch.tensor(x, dtype=torch.float32 if x.dtype == "float16" else None)
    wanted = function(exact).numpy().astype(x.dtype)
    got = checked_outputs(exported(torch, function, x), {"x": x}, target=target)["0"]
    np.testing.assert_array_equal(got, wanted, strict=True)


def test_squeeze_does_not_keep_a_dynamic_axis_of_size_one(torch):
    archive = exported(torch, torch.squeeze, np.ones((3, 1), "float32"), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    assert checked_outputs(archive, {"x": np.ones((2, 1), "float32")}, target="llvm")["0"].shape == (2,)
    (found,) = run(archive, {"x": np.ones((1, 1), "float32")}, target="llvm").report.diagnostics
    assert (found.code, "squeeze" in found.message) == ("assertion-failed", True)
