"""`lowerlab.load`, and arguments that hold their tensors in tuples and dictionaries."""

import importlib

import numpy as np
import pytest

import lowerlab
from compiler.common.diagnostic import DiagnosticError
from tests.support.oracles import require_oracle

GROW = """
<ir_version: 10, opset_import: ["" : 21]>
grow (float[held] past_0, float[added] "x.1") => (float[length] present, int64[1, found] places) <float[1] w = {2}> {
    scaled = Mul("x.1", w)
    present = Concat <axis = 0> (past_0, scaled)
    places = NonZero(present)
}
"""
X = np.array([1, 0, 3], "float32")


@pytest.fixture(scope="module")
def grow():
    with lowerlab.load(GROW, target="llvm") as loaded:
        yield loaded


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_one_compilation_serves_every_size(target):
    with lowerlab.load(GROW, target=target) as step:
        results = [(X[:0], None)]
        for length in (3, 1, 2):
            results.append(step(results[-1][0], X[:length]))
    assert [present.tolist() for present, _ in results[1:]] == [[2, 0, 6], [2, 0, 6, 2], [2, 0, 6, 2, 2, 0]]
    assert results[-1][1].tolist() == [[0, 2, 3, 4]]
    with pytest.raises(ValueError, match="closed"):
        step(X, X)


def test_inputs_go_by_name_or_inside_containers(grow):
    assert grow.input_names == ["past_0", "x_1"]
    by_name = [grow(past=[X[:1]], **{"x.1": X}), grow(X[:1], x={1: X}), grow({"x_1": X, "past": [X[:1]]})]
    for outputs in (grow([X[:1], (X,)]), *by_name):
        assert outputs[0].tolist() == [1, 2, 0, 6]


@pytest.mark.parametrize(
    ("args", "keywords", "code"),
    [
        ((X,), {}, "bad-input"),
        ((X, X, X), {}, "bad-input"),
        (({"a": X, "b": X},), {}, "bad-input"),
        ((X, X), {"past_0": X}, "bad-input"),
        ((X, X), {"w": X}, "undefined-name"),
        ((X, X.astype("float64")), {}, "dtype-mismatch"),
        ((X, X[None]), {}, "shape-mismatch"),
    ],
)
def test_wrong_inputs_raise_and_spoil_nothing(grow, args, keywords, code):
    with pytest.raises(DiagnosticError) as caught:
        grow(*args, **keywords)
    assert caught.value.diagnostic.code == code
    assert grow(X[:0], X)[0].tolist() == [2, 0, 6]


def test_a_call_after_a_failed_check_works():
    text = '<ir_version: 10, opset_import: ["" : 21]> f (float[m] a, float[n] b) => (float[m] y) { y = Add(a, b) }'
    with lowerlab.load(text, target="llvm") as add:
        with pytest.raises(DiagnosticError):
            add(X, X[:2])
        assert add(X, X)[0].tolist() == [2, 0, 6]


def test_a_loop_function_starts_each_call_from_zeroed_outputs():
    text = """
@T.prim_func
def scale(A: T.Buffer((3,), "float32"), B: T.Buffer((3,), "float32"), n: T.int32):
    for i in range(n):
        B[i] = A[i] * T.float32(2)
"""
    with lowerlab.load(text, target="llvm") as scale:
        assert [scale(X, n)[0].tolist() for n in (3, 1)] == [[2, 0, 6], [2, 0, 0]]


def test_a_program_that_is_refused_raises():
    with pytest.raises(DiagnosticError, match="Frobnicate"):
        lowerlab.load(GROW.replace("NonZero", "Frobnicate"), target="llvm")


def test_a_module_takes_tuples_and_dictionaries():
    require_oracle("torch")
    torch = importlib.import_module("torch")

    class Nested(torch.nn.Module):
        def forward(self, pair, named):
            return {"y": pair[0] - pair[1] * named["Scale"] + named["shift"]}

    a, b, c, d = torch.randn(4, 3)
    exported = torch.export.export(Nested(), ((a.clone(), b.clone()), {"Scale": c.clone(), "shift": d.clone()}))
    reordered, wanted = {"shift": d, "Scale": c}, a - b * c + d
    np.testing.assert_allclose(
        lowerlab.run(exported, ((a, b), reordered), target="llvm").outputs["0"], wanted, atol=1e-5
    )
    with lowerlab.load(exported, target="llvm") as loaded:
        np.testing.assert_allclose(loaded((a, b), named=reordered)[0], wanted, atol=1e-5)
        np.testing.assert_allclose(loaded((a, b), reordered)[0], wanted, atol=1e-5)


def test_a_call_sees_nothing_of_the_result_of_the_one_before():
    text = """
@I.ir_module
class Module:
    @T.prim_func
    def count(X: T.Buffer((2,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(2):
            B[X[i]] = B[X[i]] + 1

    @R.function
    def main(x: R.Tensor((2,), "int32")):
        return R.call_tir(Module.count, (x,), R.Tensor((4,), "int32"))
"""
    with lowerlab.load(text, target="llvm") as count:
        count(np.array([0, 1], np.int32))
        assert count(np.array([2, 3], np.int32))[0].tolist() == [0, 0, 1, 1]
