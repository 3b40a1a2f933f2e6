"""Where ONNX's prose and its schemas differ in the last digits of a double, both readings are right."""

import numpy as np
import pytest
from onnx import parser

from compiler.frontends.onnx.precision import specified_precision
from compiler.reference.compare import disputed
from compiler.reference.expect import expect
from tests.support.programs import compiled


def model(line):
    header = '<ir_version: 10, opset_import: ["" : 23]>'
    return f"{header} g (double[2, 4] x, double[4] s) => (double[2, 4] y) {{ y = {line} }}"


@pytest.mark.parametrize(
    ("line", "precision"),
    [
        ("HardSwish(x)", "float32"),
        ("HardSigmoid(x)", "float32"),
        ("LeakyRelu(x)", "float32"),
        ("RMSNormalization<epsilon = 0.5>(x, s)", "float32"),
        ("If(c) <then_branch = t () => (a) { a = LeakyRelu(x) }, else_branch = e () => (b) { b = Neg(x) }>", "float32"),
        ("LeakyRelu<alpha = 0.3>(x)", None),
        ("RMSNormalization<epsilon = 0.1, stash_type = 11>(x, s)", None),
        ("Gemm(x, x)", None),
        ("Softsign(x)", None),
        ("Constant<value_float = 0.1>()", None),
    ],
)
def test_only_numbers_that_the_specification_rounds_leave_digits_open(line, precision):
    assert specified_precision(parser.parse_model(model(line)).SerializeToString()) == precision


@pytest.mark.parametrize(
    ("precision", "divisor", "is_right"), [("float32", 6, True), ("float32", 6.01, False), (None, 6, False)]
)
def test_an_exact_sixth_is_excused_only_where_digits_are_open(precision, divisor, is_right):
    program = compiled(model("HardSwish(x)"), target="llvm").program
    expectation = expect(program.module, None, program.module, None, program.options, precision=precision)
    expectation.slack.widen_in_full()
    x = expectation.inputs["x"]
    outputs = {"0": x * np.clip(x / divisor + 0.5, 0, 1)}
    assert bool(disputed(outputs, expectation.expected, expectation.slack.by_output)) is not is_right
