"""SimplifyInference, FoldConstant and EliminateCommonSubexpr, held against the reference of the program as written."""

import numpy as np
import pytest

from compiler.ir import graph as g
from tests.support.graphs import graph_text
from tests.support.programs import checked_outputs, compiled, run, stage_text
from tests.support.rule_programs import graph

STATISTICS = "gamma, beta, mean, variance"


def with_stand_ins(parameters, constants, body):
    """`constants` maps names to types such as `f32[3]`."""
    lines = [f'{name}: {kind} = metadata["ir.GenericConst"][{at}]' for at, (name, kind) in enumerate(constants.items())]
    return graph_text(parameters, "\n".join([*lines, body]))


def operators_left(text):
    compilation = compiled(text, target="llvm")
    assert compilation.report.status == "ok", compilation.report.diagnostics
    main = compilation.after("DeadCodeElimination").functions["main"]
    return [each.value.operator for each in g.all_bindings(main) if isinstance(each.value, g.CallOperator)]


@pytest.mark.parametrize(
    ("data", "weight", "layer", "norm", "left"),
    [
        ("n, 4, 5, 5", "6, 2, 3, 3", "R.nn.conv2d(x, w, groups=2)", "axis=1", "nn.conv2d add"),
        (
            "1, 5, 5, 6",
            "3, 3, 1, 6",
            'R.nn.conv2d(x, w, groups=6, data_layout="NHWC", kernel_layout="HWIO") + b',
            "axis=-1, center=False",
            "nn.conv2d add",
        ),
        ("1, 6, 8", "6, 6, 3", 'b + R.nn.conv1d(x, w, out_layout="NWC")', "axis=2, scale=False", "nn.conv1d add"),
        ("1, 6, 8", "6, 6, 3", "R.nn.conv1d(x, w) + b", "axis=1", "nn.conv1d add"),  # a bias along another axis
        ("6, 6", "6, 6", "R.matmul(x, R.permute_dims(w))", "axis=1", "matmul add"),
        ("6, 6", "6, 6", "R.linear(x, w, b)", "axis=1", "linear add"),
        ("1, 6, 8", "6, 6, 3", "R.nn.conv1d(x, w)", "axis=2", "nn.conv1d multiply add"),
        ("6, 6", "6, 6", "R.matmul(x, w)", "axis=0", "matmul multiply add"),
        ("6, 6", "6, 6", "R.matmul(x, x)", "axis=1", "matmul multiply add"),
        ("6, 6", "6, 1", "R.matmul(x, w) + b", "axis=1", "matmul add multiply add"),
        ("6, 6", "6, 6", "R.matmul(x, w) + x", "axis=1", "matmul add multiply add"),
        ("6, 6", "6, 6", "R.matmul(x, w)", "axis=1, training=True", "matmul nn.batch_norm"),
    ],
)
def test_a_normalisation_is_folded_into_the_layer_that_makes_its_channels(data, weight, layer, norm, left):
    constants = {"w": f"f32[{weight}]", **dict.fromkeys(["b", *STATISTICS.split(", ")], "f32[6]")}
    norm += "" if "training" in norm else ", training=False"
    body = f"h = {layer}\npair = (h, x)\nreturn R.nn.batch_norm(pair[0], {STATISTICS}, {norm})[0], pair[1]"
    text = with_stand_ins(f"x: f32[{data}]", constants, body)
    assert operators_left(text) == left.split()
    checked_outputs(text, target="llvm")


def test_a_layer_with_another_reader_keeps_its_weights():
    constants = {"w": "f32[3, 3]", **dict.fromkeys(STATISTICS.split(", "), "f32[3]")}
    body = f"h = R.matmul(x, w)\nreturn R.nn.batch_norm(h, {STATISTICS}, axis=1, training=False), h"
    text = with_stand_ins("x: f32[2, 3]", constants, body)
    assert operators_left(text) == ["matmul", "multiply", "add"]
    checked_outputs(text)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ('R.const(100, "int8") + R.const(100, "int8")', np.int8(-56)),
        ('R.const(-7, "int32") / R.const(2, "int32")', np.int32(-3)),
        ('R.const(2048, "float16") + R.const(1, "float16") + R.const(1, "float16")', np.float16(2048)),
        ('R.const(1, "float32") / R.const(0, "float32")', np.float32("inf")),
        ('R.sqrt(R.const(-1, "float32"))', np.float32("nan")),
        ("R.sum(R.const([1, 2, 3])) > 5", np.True_),
        ("R.split(R.arange(4), 2)[1]", np.array([2, 3])),
    ],
)
def test_a_fold_rounds_and_wraps_as_a_kernel_does(result, expected):
    text = graph_text("x: f32[2]", f"{result}, x")
    assert operators_left(text) == []
    for options in ({}, {"disable_pass": ["FoldConstant"]}):
        np.testing.assert_array_equal(checked_outputs(text, target="llvm", **options)["0"], expected, strict=True)


@pytest.mark.parametrize(
    ("failing", "code"),
    [
        ("R.const([4, 2]) / R.const([1, 0])", "division-by-zero"),
        ("x / (R.const(1) - R.const(1))", "division-by-zero"),
        ("R.take(R.const([4, 2]), R.const([0, 5]), axis=0)", "out-of-bounds"),
    ],
)
def test_a_fault_happens_only_if_the_program_gets_there(failing, code):
    text = graph_text("x: i32[2], c: bool[]", f"if c:\n    y = {failing}\nelse:\n    y = x\nreturn y")
    checked_outputs(text, {"c": np.False_}, target="llvm")
    assert run(text, {"c": np.True_}, target="llvm").report.diagnostics[0].code == code


def test_a_check_that_is_known_to_fail_still_fails():
    text = graph_text("x: f32[2]", 'R.assert_op(R.const(1) > R.const(2), format="never")\nreturn x + x')
    assert compiled(text).report.status == "ok"
    assert run(text).report.diagnostics[0].code == "assertion-failed"


def test_equal_lines_that_end_up_on_two_devices_are_both_computed():
    body = """
        a = R.ones((99,), "float32")
        b = R.ones((99,), "float32")
        return R.hint_on_device(x + a, "llvm"), R.hint_on_device(y + b, "opencl")
    """
    text = graph_text("x: f32[99], y: f32[99]", body)
    assert operators_left(text).count("ones") == 2
    checked_outputs(text)


def test_folded_and_shared_values_reach_copies_branches_and_outputs():
    body = """
        half = R.const(1.0) / R.const(2.0)
        row = R.const([1.0, 2.0]) * half
        first = R.exp(x)
        if c:
            y = R.exp(x)
        else:
            y = row
        return y, first, R.exp(x), row, R.to_vdevice(row, "llvm"), R.to_vdevice(half, "llvm")
    """
    text = graph_text("x: f32[2], c: bool[]", body)
    assert operators_left(text) == ["exp"]
    for condition in (np.True_, np.False_):
        checked_outputs(text, {"c": condition})


def test_a_broadcast_is_not_stored_but_a_weight_that_is_scaled_by_one_is():
    spread = "R.broadcast_to(scales, (20, 8)) * 0.5"
    text = graph({"x": (20, 8)}, {"w": (20, 8), "scales": (20, 1)}, f"x * (w * ({spread})), x + {spread}")
    folded = stage_text(compiled(text, prepare=True), "DeadCodeElimination")
    assert (folded.count("R.broadcast_to"), folded.count("R.multiply")) == (1, 2)
    checked_outputs(text)


def test_a_chain_of_broadcasts_is_not_worked_out_for_a_small_result():
    body = "z = R.ones((32, 32), 'float32')\n" + "z = z * z\n" * 40 + "return x + R.sum(z)"
    assert "R.sum" in stage_text(compiled(graph_text("x: f32[4]", body), target="llvm"), "DeadCodeElimination")
