"""Values that are too rare for a generator to draw, or that no oracle gets right, worked out from the specification."""

import numpy as np
import pytest

from tests.support.programs import checked_outputs, run

INT64_MAX = 2**63 - 1


def model(inputs, nodes, opset=21):
    return f'<ir_version: 10, opset_import: ["" : {opset}]> case ({inputs}) => (y) {{\n{nodes}\n}}'


def result(text, **inputs):
    return checked_outputs(text, inputs, target="llvm")["0"]


def test_minus_one_to_an_odd_power_that_no_double_holds():
    x, n = np.array([-1, -1, -0.0, 1], "float64"), np.array([INT64_MAX, INT64_MAX - 1, -INT64_MAX, INT64_MAX])
    assert result(model("double[4] x, int64[4] n", "y = Pow(x, n)"), x=x, n=n).tolist() == [-1, 1, -np.inf, 1]


def test_a_float16_softmax_whose_sum_is_beyond_float16():
    y = result(model("float16[70000] x", "y = Softmax(x)"), x=np.zeros(70_000, "float16"))
    assert (y == np.float16(1 / 70_000)).all()


def test_a_small_float16_sigmoid():
    assert result(model("float16 x", "y = Sigmoid(x)"), x=np.float16(-12)) == np.float16(1 / (1 + np.exp(12)))


def test_normalizing_values_that_are_far_from_zero():
    text = model("float[2] x", "y = MeanVarianceNormalization <axes = [0]> (x)")
    np.testing.assert_allclose(result(text, x=np.array([10_000, 10_001], "float32")), [-1, 1], 1e-5)


@pytest.mark.parametrize(
    ("length", "wanted"), [(1, [0]), (5, [0]), (6, [0]), (7, [2, 1, 0]), (12, [0]), (14, [2, 1, 0])]
)
def test_one_import_slices_backward_from_any_computed_start(length, wanted):
    """The start is `length - 12`. Below `-length` it is the first element."""
    nodes = """
        n = Shape(x)
        less = Constant <value_ints = [12]> ()
        start = Sub(n, less)
        end = Constant <value_ints = [-100]> ()
        step = Constant <value_ints = [-1]> ()
        y = Slice(x, start, end, , step)
    """
    text = run(model("int64[length] x", nodes), target="llvm").report.model.text
    assert result(text, x=np.arange(length)).tolist() == wanted


@pytest.mark.parametrize(("length", "shape"), [(7, (3, 4)), (4, (2, 6)), (3, (3, 4))])
def test_a_computed_size_in_reshape_may_be_zero_or_minus_one(length, shape):
    nodes = f"""
        n = Shape(ruler)
        less = Constant <value_ints = [4]> ()
        rows = Sub(n, less)
        columns = Constant <value_ints = [{shape[1]}]> ()
        target = Concat <axis = 0> (rows, columns)
        y = Reshape(x, target)
    """
    x = np.arange(12).reshape(2, 6)
    y = result(model("int64[2, 6] x, int64[length] ruler", nodes), x=x, ruler=np.arange(length))
    assert y.tolist() == x.reshape(shape).tolist()


@pytest.mark.parametrize(
    ("nodes", "wanted"),
    [
        ("at = Constant <value_ints = [3]> () \n end = Constant <value_ints = [9223372036854775807]> () \n"
         "step = Constant <value_ints = [-1]> () \n y = Slice(x, at, end, , step)", []),
        ("scale = Constant <value_floats = [1.2]> () \n"
         'y = Resize <mode = "linear", coordinate_transformation_mode = "asymmetric"> (x, , scale)', [0, 5, 10, 15]),
    ],
    ids=["the largest end", "a scale that keeps the size"],
)  # fmt: skip
def test_where_onnx_runtime_departs_from_the_specification(nodes, wanted):
    y = result(model("float[4] x", nodes), x=np.array([0, 6, 12, 18], "float32"))
    np.testing.assert_allclose(y, np.array(wanted, "float32"), 1e-5, strict=True)
