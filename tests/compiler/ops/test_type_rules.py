"""What each operator says about a call that does not suit it, and the symbolic shapes that it works out."""

import numpy as np
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.ir.printer.graph import type_text
from compiler.reference.evaluate import evaluate
from tests.support.graphs import graph, refusal

PARAMETERS = "x: f32[n, 6], y: f32[4, 5], i: i32[6], image: f32[n, 3, h, 4], k: f32[8, 3, 3, 3], r: f32[m, 6]"


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("R.add(x, y)", "shape-mismatch", "`x` has shape (n, 6) and `y` has shape (4, 5)"),
        ("R.add(x, r)", "shape-mismatch", "n meets m"),
        ("R.add(x, i)", "dtype-mismatch", "`x` is float32 and `i` is int32"),
        ("i * 0.5", "dtype-mismatch", "the constant is float32"),
        ("R.exp(i)", "dtype-mismatch", "works on floats"),
        ("R.where(x, x, x)", "dtype-mismatch", "works on bools"),
        ("R.matmul(x, y)", "shape-mismatch", "6 is not 4"),
        ("R.matmul(x, R.const(1.0))", "shape-mismatch", "rank 1 or more"),
        ("R.linear(x, y)", "shape-mismatch", "6 is not 5"),
        ("R.nn.conv2d(x, k)", "shape-mismatch", "rank 4"),
        ("R.nn.conv2d(image, k, groups=2)", "shape-mismatch", "channels"),
        ("R.nn.conv2d(image, k, dilation=2)", "shape-mismatch", "window that is 5 wide"),
        ("R.nn.conv2d(image, k, strides=0)", "bad-attribute", "strides=[0]"),
        ("R.nn.conv2d(image, k, padding=[1, 1, 1])", "bad-attribute", "padding=[1, 1, 1]"),
        ("R.nn.conv2d(image, k, stride=2)", "bad-attribute", "no attribute `stride`"),
        ("R.nn.conv2d(image, k, groups='two')", "bad-attribute", "must be an integer"),
        ("R.nn.conv2d(image, k, data_layout='NCHW4c')", "unsupported", "NCHW4c"),
        ("R.nn.softmax(x, axis=2)", "shape-mismatch", "axis 2 of a tensor of rank 2"),
        ("R.sum(x, axis=[1, -1])", "bad-attribute", "twice"),
        ("R.nn.layer_norm(x, y, y, axes=[1])", "shape-mismatch", "needs shape (6,)"),
        ("R.nn.layer_norm(x, y, y)", "bad-attribute", "needs `axes`"),
        ("R.reshape(y, (3, 7))", "shape-mismatch", "number of elements"),
        ("R.reshape(y, (3, -1))", "shape-mismatch", "number of elements"),
        ("R.reshape(x, (n, 5))", "shape-mismatch", "number of elements"),
        ("R.reshape(y, (-1, -1))", "bad-attribute", "-1"),
        ("R.reshape(y, (-4, -5))", "shape-mismatch", "(-4, -5)"),
        ("R.reshape(y, i)", "unsupported", "depends on data"),
        ("R.squeeze(y, axis=0)", "shape-mismatch", "size 1"),
        ("R.permute_dims(y, [0])", "shape-mismatch", "1 axis"),
        ("R.concat((x, y))", "shape-mismatch", "needs shape (4, 6)"),
        ("R.concat(x)", "dtype-mismatch", "one tuple"),
        ("R.broadcast_to(y, (4, 10))", "shape-mismatch", "(4, 10)"),
        ("R.take(x, i, axis=0, mode='nearest')", "bad-attribute", "nearest"),
        ("R.strided_slice(y, [0], [0], [4], [0])", "bad-attribute", "stride"),
        ("R.nn.pad(R.arange(0), [1, 1], 'reflect')", "shape-mismatch", "no elements to repeat"),
        ("R.exp(R.split(x, 2, axis=1))", "dtype-mismatch", "is a tuple"),
        ("R.astype(x, 'float128')", "unsupported", "float128"),
        ("R.zeros((2**40, 2**40), 'int8') + R.flatten(R.zeros((2**40, 2**40), 'int8'))", "limit-exceeded", "64 bits"),
        ("R.add(x)", "syntax", "`x2`"),
        ("R.exp(x, x)", "syntax", "too many"),
        ("R.relu(x)", "undefined-name", "`R.nn.relu`"),
        ("R.matmull(x, y)", "undefined-name", "`R.matmul`"),
        ("R.nn.attention_var_len(x, x, x)", "unsupported", "R.nn.attention_var_len"),
    ],
)
def test_a_bad_call_is_explained_on_its_line(call, code, words):
    diagnostic = refusal(PARAMETERS, call)
    assert (diagnostic.code, diagnostic.line) == (code, 5)
    assert words in f"{diagnostic.message} {diagnostic.fix}"


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("R.nn.conv2d(image, k, padding=1)", "(n, 8, h, 4)"),
        ("R.nn.conv2d(image, k, strides=2, padding=1)", "(n, 8, (h + 1) // 2, 2)"),
        ("R.nn.max_pool2d(image, 2, 2)", "(n, 3, h // 2, 2)"),
        ("R.reshape(image, (n, -1))", "(n, h * 12)"),
        ("R.reshape(x, (-1, 4))", "(n * 6 // 4, 4)"),
        ("R.concat((x, r, x))", "(n * 2 + m, 6)"),
        ("R.split(R.concat((x, x)), 2)[1]", "(n, 6)"),
        ("R.strided_slice(x, [0], [0], [9223372036854775807])", "(n, 6)"),
    ],
)
def test_symbolic_shapes_come_out_simplified(call, shape):
    assert type_text(graph(PARAMETERS, call).functions["main"].result.type) == f'R.Tensor({shape}, "float32")'


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("R.reshape(x, (-1, 2))", "shape-mismatch", "n = 3"),
        ("R.nn.max_pool1d(R.reshape(x, (1, 1, n)), 4)", "shape-mismatch", "window is larger"),
        ("R.take(x, x)", "out-of-bounds", "index 3"),
        ("R.divide(x, x)", "division-by-zero", "divided by zero"),
    ],
)
def test_a_fault_that_depends_on_the_inputs_is_explained_too(call, code, words):
    with pytest.raises(DiagnosticError) as caught:
        evaluate(graph("x: i32[n]", call), {"x": np.array([0, 3, 1], "int32")})
    assert (caught.value.diagnostic.code, caught.value.diagnostic.line) == (code, 5)
    assert words in caught.value.diagnostic.message
