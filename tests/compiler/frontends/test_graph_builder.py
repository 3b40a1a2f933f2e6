"""What the importers share. The oracles hold each format's operators to its own framework."""

import sys

import numpy as np
import pytest

from compiler.common import limits
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.graph.constants import SizesNeeded
from compiler.frontends.graph.control import choose
from compiler.frontends.pytorch.operators.aten import Aten
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT32, INT64
from compiler.ir.expr import Var
from compiler.ir.origin import NOWHERE
from compiler.ir.printer.expressions import show
from tests.support.programs import checked_outputs, run

N = Var("n", dtype=INT64, origin=NOWHERE)
IMAGE = np.random.default_rng(0).normal(size=(1, 2, 6, 4)).astype("float32")


@pytest.fixture
def builder():
    return Aten(["main", "x"], [])


def parameter(builder, *shape):
    return g.GraphVar("x", g.TensorType(builder.sizes(shape), FLOAT32), origin=NOWHERE)


def relay(shape, call):
    return f"def @main(%x: Tensor[{shape}, float32]) {{ {call} }}"


def test_a_constant_is_worked_out_along_a_chain_longer_than_the_stack(builder):
    total, length = builder.number(0, INT64), sys.getrecursionlimit() + 1
    for _ in range(length):
        total = builder.call("add", total, 1)
    assert builder.if_constant(total) == length


def test_a_value_that_reads_an_input_is_not_constant(builder):
    assert builder.if_constant(builder.call("multiply", parameter(builder, 2), 0)) is None


def test_a_symbolic_size_is_carried_through_arithmetic_but_is_no_number(builder):
    size = builder.size_scalar(N)
    doubled = builder.call("add", size, size)
    assert [show(each) for each in builder.as_sizes(doubled)] == ["n * 2"]
    assert builder.if_constant(doubled) is None
    with pytest.raises(SizesNeeded) as needed:
        builder.known(doubled)
    assert needed.value.names == ["n"]
    assert builder.if_constant(builder.call("subtract", size, size)) == 0


def test_a_constant_that_is_too_large_is_left_to_the_program_unless_it_decides_a_shape(builder):
    total = builder.call("sum", builder.call("ones", shape=[limits.allowed("tensor_mb")], dtype=INT64))
    assert builder.if_constant(total) is None
    with pytest.raises(DiagnosticError) as error:
        builder.known(total)
    assert error.value.diagnostic.code == "limit-exceeded"
    assert builder.if_constant(builder.call("negative", builder.number(2, INT64))) == -2


def test_a_module_keeps_only_checks_and_what_its_result_needs(builder):
    x = parameter(builder, 2)
    used, unused = (builder.constant(np.ones(2, "float32"), name) for name in ("used", "unused"))
    holds = builder.call("less", builder.call("max", x), 9)
    builder.bind(g.AssertOp((holds,), "small", origin=NOWHERE))
    builder.call("add", x, unused)

    def branch():
        builder.call("exp", unused)
        return builder.call("add", x, used)

    module = builder.module(builder.function("main", [x], choose(builder, holds, branch, branch), NOWHERE))
    values = [each.value for each in g.all_bindings(module.functions["main"])]
    names = [each.operator if isinstance(each, g.CallOperator) else type(each) for each in values]
    assert names == ["max", "less", g.AssertOp, "add", "add", g.IfElse]
    assert list(module.constants) == ["used"]


def test_adaptive_windows_overlap_where_they_do_not_divide_the_image():
    text = relay(IMAGE.shape, "nn.adaptive_max_pool2d(%x, output_size=[4, 2])")
    rows = np.stack([IMAGE[:, :, start:stop].max(2) for start, stop in ((0, 2), (1, 3), (3, 5), (4, 6))], 2)
    outputs = checked_outputs(text, {"x": IMAGE}, target="llvm")
    np.testing.assert_array_equal(outputs["0"], rows.reshape(1, 2, 4, 2, 2).max(-1))


def test_blocks_must_divide_an_open_size():
    text = relay("(1, 2, ?, 4)", "nn.space_to_depth(%x, block_size=2)")
    expected = IMAGE.reshape(1, 2, 3, 2, 2, 2).transpose(0, 3, 5, 1, 2, 4).reshape(1, 8, 3, 2)
    np.testing.assert_array_equal(checked_outputs(text, {"x": IMAGE}, target="llvm")["0"], expected)
    assert run(text, {"x": IMAGE[:, :, :5]}, target="llvm").report.diagnostics[0].code == "shape-mismatch"
