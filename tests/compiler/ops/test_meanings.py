"""Each operator's loops against its NumPy meaning, and both against values worked out by hand."""

import re

import numpy as np
import pytest

from compiler.ir.dtype import INT64
from compiler.ir.expr import Add, Mul
from compiler.ir.graph import CallLoops, CallOperator
from compiler.ir.visit import find, used_vars
from compiler.ops.table import OPERATORS
from compiler.passes.graph.aot_lower_main import lower_main
from compiler.passes.graph.fusion_kind import fusion_kind
from compiler.passes.graph.legalize_ops import legalize_ops
from compiler.reference.evaluate import evaluate
from tests.support.graphs import assert_same_outputs, graph, random_inputs, reread, through

ON_FLOATS = (
    "expm1 log1p log2 log10 "
    "exp log sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid isnan isinf isfinite "
    "nn.gelu nn.gelu_tanh nn.silu nn.selu nn.softplus nn.leakyrelu nn.dropout"
)
ON_NUMBERS = "floor ceil trunc round abs negative square sign nn.relu nn.relu6 logical_not zeros_like ones_like"
ON_TWO_NUMBERS = (
    "add subtract multiply divide mod floor_divide floor_mod maximum minimum "
    "less less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor"
)
ON_TWO_INTEGERS = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"


def each_of(names, arguments):
    return ", ".join(f"R.{name}({arguments})" for name in names.split())


# The parameters, and the calls to try on them. A call of a view stands in a group, where it gets loops too.
CASES = {
    "x: f32[n, 7]": [
        each_of(ON_FLOATS, "x"),
        each_of(ON_NUMBERS, "x"),
        "R.nn.leakyrelu(x, alpha=0.3), R.nn.softplus(x, beta=2.0, threshold=3.0), R.clip(x, -0.5, T.float64(1.5))",
        'R.astype(x * 100, "int8"), R.astype(x, "uint8"), R.astype(x, "bool"), R.astype(R.log(x), "int64")',
        each_of("nn.softmax nn.log_softmax", "x, axis=0"),
        "R.nn.softmax(x * 1000), R.nn.log_softmax(x * 1000)",
        "R.argmax(R.sqrt(x), axis=1), R.argmin(R.floor(x), axis=1), R.max(R.sqrt(x), axis=0)",
        "R.split(x, 2), R.split(x, [1, 4, 9]), R.split(x, 3, axis=-1), R.split(x, [-2], axis=1)",
        "R.strided_slice(x, [0], [1], [9223372036854775807]), R.strided_slice(x, [0], [-2], [n])",
        "R.strided_slice(x, [0, 1], [-1, 5], [-9223372036854775807, 0], [-2, -3]), R.strided_slice(x, [0], [7], [9])",
        "R.strided_slice(x, [0], [n - 7], [n - 1]), R.strided_slice(x, [0, 1], [n // 2, -n], [5 - n, 7], [-1, 1])",
        "R.strided_slice(x, [0], [1], [n - 1], [2], assume_inbound=True), R.flip(x, 0), R.flip(x, -1)",
        'R.zeros((n, 2), "int8"), R.ones(R.shape_of(x), "bool"), R.full((n,), R.const(2.5), "int32")',
        "R.full_like(x, R.sum(x)), R.arange(n), R.arange(n * 3, 2, -4), R.arange(0.5, 3, 0.75), R.arange(4, 2)",
    ],
    "x: f16[4, 7]": [each_of(ON_NUMBERS, "x"), each_of("nn.gelu nn.softmax sum mean variance sigmoid", "x")],
    "x: i8[4, 7]": [
        each_of(ON_NUMBERS + " bitwise_not sum prod max min argmax", "x"),
        'R.clip(x, -1000, 6.5), R.astype(x, "uint16"), R.nn.pad(x, [1, 0, 0, 2], pad_value=-3)',
    ],
    "a: f32[n, 1, 4], b: f32[3, 1], c: bool[4]": [each_of(ON_TWO_NUMBERS + " power", "a, b"), "R.where(c, a, b)"],
    "a: i8[5, 1, 4], b: i8[3, 4]": [each_of(ON_TWO_NUMBERS, "a, b"), each_of(ON_TWO_INTEGERS, "a, b")],
    "a: u32[9], b: u32[]": [each_of(ON_TWO_NUMBERS, "a, b"), each_of(ON_TWO_INTEGERS, "a, b"), "R.sign(a), -a"],
    "a: bool[9], b: bool[9]": [each_of("equal logical_xor bitwise_and bitwise_or", "a, b"), "R.bitwise_not(a)"],
    "x: f32[2, n, 1, 4]": [
        *(
            each_of("sum prod max min mean variance std", f"x, axis={axis}, keepdims={keep}")
            for axis, keep in [(None, False), ([3, 1], True), (-1, False), ([], False)]
        ),
        "R.argmax(x), R.argmax(x, keepdims=True), R.argmin(x, axis=1, keepdims=True), R.argmin(x, axis=-1)",
        "R.permute_dims(x), R.permute_dims(x, [1, -1, 0, 2]), R.broadcast_to(x, (3, 2, n, 6, 4))",
        "R.reshape(x, (-1, 4)), R.reshape(x, (0, 2, n * 2)), R.reshape(x, (n, -1)), R.flatten(x)",
        "R.nn.batch_flatten(x), R.squeeze(x, axis=[2]), R.expand_dims(x, axis=[0, -1])",
        "R.concat((x, -x, x), axis=1), R.concat([x], axis=-1), R.stack((x, -x, x, x, -x), axis=2)",
        *(
            f'R.nn.pad(x, [0, 1, 3, 9, 2, 0, 0, 0], "{mode}")'
            for mode in ("constant", "reflect", "replicate", "circular")
        ),
    ],
    "x: f32[3, z], y: f32[z, 2], e: f32[2, 0]": [
        "R.matmul(x, y), R.sum(x, axis=1), R.prod(e, axis=1), R.max(x, axis=1), R.mean(e, axis=1), R.nn.softmax(x)",
        "R.cumsum(x, 1), R.cumprod(e, 1, exclusive=True), R.tile(e, [2, 2]), R.tile(x, [2, 2]), R.repeat(x, 2)",
        "R.reshape(e, (0, 5)), R.flatten(x), R.concat((e, R.permute_dims(y)), axis=1)",
    ],
    "x: f32[100, 3], i: i32[2, n], j: u8[]": [
        "R.take(x, R.abs(i), axis=0), R.take(x, j, axis=1, mode='wrap'), R.take(R.flatten(x), j)",
        "R.take(x, i, axis=-1, mode='clip'), R.take(x, i, axis=0, mode='wrap')",
    ],
    "x: f32[n, 4, 3], i: i32[n, 6, 3], u: f32[n, 6, 3], j: i64[n, 2, 2], v: f32[n, 2, 3], one: f32[n, 1, 3]": [
        "R.gather_elements(x, i % 4, axis=1), R.gather_nd(x, j % 3), R.gather_nd(x, j % 3, batch_dims=1)",
        *(
            f"R.scatter_elements(x, i % 4, u, -2, '{how}'), R.scatter_nd(x, j % 3, v, '{how}'), "
            f"R.exp(R.scatter_elements(one, i % 1, u, 1, '{how}'))"
            for how in ("update", "add", "mul", "max", "min")
        ),
        "R.cumsum(x), R.cumsum(x, 0, exclusive=True), R.cumprod(x, -1), R.cumprod(one, 1, exclusive=True)",
        "R.cumsum(x < 0, 1, 'int64'), R.cumsum(x, 1, 'float16'), R.cumprod(i, 1)",
        "R.logcumsumexp(x * 99, 1), R.logcumsumexp(x / 0, 0, exclusive=True), R.logcumsumexp(R.log(x), 2)",
        "R.topk(x, 2, 0), R.topk(i % 3, 0, 1), R.topk(R.sqrt(u), 5, 1, largest=False), R.topk(R.sqrt(u), 6, 1)",
        "R.topk(x, ret_type='indices', dtype='int64'), R.topk(one, 1, 1, 'values')",
        "R.top_places(x, 2, 0), R.top_places(i % 3, 0), R.top_places(u, 3, 1, largest=False)",
        "R.nonzero(x > 0, size=4), R.nonzero(i % 3, size=n * 9), R.nonzero(one, size=0)",
        "R.tile(x, [2, 1]), R.tile(one, [2, 1, n, 3]), R.tile(x, 0), R.repeat(x, 2), R.repeat(x, 3, 0)",
        "R.tril(x), R.triu(x, 1), R.tril(x < 0, -2), R.bitcast(x, 'int32'), R.bitcast(j, 'uint64')",
        "R.unpack(R.astype(i * 37, 'uint8')), R.unpack(R.astype(j * 37, 'uint8'), 'float4_e2m1fn')",
        "R.one_hot(j % 6 - 1, R.const(2.0), R.sum(x), 4), R.one_hot(i % 3, 1, 0, depth=3, axis=1)",
        "R.einsum((x, u), 'bik, bjk -> bij'), R.einsum([x], 'cBa'), R.einsum((x, one, x), '...k,...k,...j')",
        "R.einsum([j], '...ii->...i'), R.einsum([j], 'bii->'), R.einsum((x, one), 'bij,bij->j')",
    ],
    "corner: f32[2, 40, 2], side: f32[2, 40, 2]": [
        "R.vision.survivors(R.concat((corner, corner + R.abs(side) + 2.0), 2), 0.2)"
    ],
    "a: f32[2, 1, n, 4], b: f32[3, 4, 6], v: f32[4], w: f32[6, 4], c: f32[6]": [
        "R.matmul(a, b), R.matmul(a, v), R.matmul(v, b), R.matmul(v, v), R.matmul(w, b, out_dtype='float64')",
        "R.linear(a, w), R.linear(a, w, c), R.linear(v, w, bias=c), R.linear(a, v)",
    ],
    "q: f32[2, n, 4, 3], k: f32[2, 5, 2, 3], v: f32[2, 5, 1, 2], b: f32[2, 1, n, 5]": [
        "R.nn.attention(q, k, v), R.nn.attention(q, k, v, b, 0.3, 'TopLeft')",
        "R.nn.attention(q, k, k, causal_mask='BottomRight'), R.sort(R.sqrt(q), 1), R.argsort(R.floor(q), 2, True)",
        "R.layout_transform(q, lambda b, s, h, d: (s // 2, (h * 3 + d) // 5, (h * 3 + d) % 5, b * 2 + s % 2), -1)",
    ],
    "a: i8[3, 9], b: i8[9, 2], h: f16[4, 9]": ["R.matmul(a, b), R.matmul(a, b, 'int32'), R.linear(h, h)"],
    "x: f32[n, 4, h, 8], k: f32[6, 4, 3, 2], g: f32[6, 2, 1, 3], d: f32[4, 1, 3, 3]": [
        "R.nn.conv2d(x, k), R.nn.conv2d(x, k, strides=2, padding=1), R.nn.conv2d(x, k, padding=[2, 0])",
        "R.nn.conv2d(x, k, strides=[3, 1], padding=[0, 1, 2, 3], dilation=[2, 3], out_layout='NHWC')",
        "R.nn.conv2d(x, g, groups=2), R.nn.conv2d(x, d, padding=[1], groups=4)",
    ],
    "x: i8[2, 7, 6, 4], k: i8[3, 2, 2, 6], o: i8[5, 2, 3, 4]": [
        "R.nn.conv2d(x, k, padding=1, groups=2, data_layout='NHWC', kernel_layout='HWIO', out_dtype='int32')",
        "R.nn.conv2d(x, o, data_layout='NHWC', kernel_layout='OHWI'), R.nn.max_pool2d(x, 3, 2, 1, layout='NHWC')",
    ],
    "x: f32[2, 3, w], k: f32[4, 3, 3], y: f32[1, 2, 4, 5, 3], c: f32[3, 2, 2, 3, 1]": [
        "R.nn.conv1d(x, k, strides=2, padding=[2, 1]), R.nn.conv3d(y, c, padding=[1, 0, 1])",
        each_of("nn.max_pool1d nn.avg_pool1d", "x, 3, 2, 1") + ", R.nn.adaptive_avg_pool1d(x, 3)",
        each_of("nn.max_pool3d nn.avg_pool3d", "y, [2, 3, 1], 2") + ", R.nn.adaptive_avg_pool3d(y, [3, 2, 1])",
    ],
    "x: f32[n, 4, h, 3], k: f32[4, 3, 2, 3], g: f32[4], r: f32[2, 4, 3], c: f32[2, 2, 2, 1, 3]": [
        "R.nn.conv2d_transpose(x, k), R.nn.conv2d_transpose(x, k, [2, 3], [3, 0, 1, 2], [1, 2], [2, 1], groups=2)",
        "R.nn.conv1d_transpose(r, r, 2, kernel_layout='OIW', out_layout='NWC'), R.nn.conv3d_transpose(c, c, 2)",
        "R.nn.group_norm(x, g, -g, 2, 1, [2, 3]), R.nn.group_norm(r, g, g, 4, -2, [0], 0.1, center=False)",
    ],
    "x: f32[2, 2, h, 3], grid: f32[2, 3, 2, 2], box: f32[1, 2, 3, 1, 2], places: f32[1, 2, 2, 2, 3]": [
        ", ".join(
            f"R.image.grid_sample(x, grid, '{method}', padding_mode='{mode}', align_corners={aligned})"
            for mode, aligned in [("zeros", False), ("border", True), ("reflection", False), ("reflection", True)]
        )
        + f", R.image.grid_sample(box, places, '{method}', 'NCDHW', 'reflection', True)"
        for method in ("nearest", "bilinear", "bicubic")
    ],
    "x: f32[2, 2, h, 3], box: f32[1, 2, 3, 1, 2]": [
        ", ".join(
            f"R.image.resize2d(x, [5, {width}], [0.1, -0.2, 0.9, 1.2], 'NCHW', '{method}', '{mode}', '', -0.5, {width})"
            for mode in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize")
            for width in (1, 4)
        )
        + f", R.image.resize3d(box, [2, 5, 3], layout='NDHWC', method='{method}')"
        for method in ("nearest_neighbor", "linear", "cubic")
    ],
    "x: f32[n, 3], s: f32[3]": [
        "R.quantize(x, s, R.astype(s, 'int8')), R.quantize(x, R.const(0.01), R.const(9, 'uint8'), out_dtype='uint8')",
        "R.dequantize(R.astype(x * 50, 'int8'), s, R.const(3, 'int8'), 1, 'float16')",
        "R.shape_to_tensor(R.shape_of(x)), R.size(x)",
    ],
    "x: f32[2, 2, h, 7]": [
        *(
            each_of("nn.max_pool2d nn.avg_pool2d", f"x, {window}, ceil_mode={ceil}, count_include_pad={include}")
            for window in ("2, 2", "[3, 2], [2, 3], [1, 1]", "[2, 3], 3, [1, 0, 0, 2], [3, 2]", "2, 2, 1")
            for ceil, include in [(False, True), (True, False), (True, True)]
        ),
        *(f"R.nn.adaptive_avg_pool2d(x, {size})" for size in (None, 1, [3, 7], [4, 3], [11, 5])),
        "R.nn.adaptive_avg_pool2d(x, [1, 3], layout='NHWC', out_layout='NCHW')",
    ],
    "x: f32[n, 3, 4], g: f32[3], b: f32[3], m: f32[3], v: f32[3], p: f32[4, 3], one: f32[1]": [
        "R.nn.batch_norm(x, g, b, m, R.abs(v), 1, training=False), R.nn.batch_norm(x, g, b, m, v, -2, training=True)",
        "R.nn.batch_norm(x, g, b, m, R.abs(v), 1, epsilon=0.5, center=False, scale=False, training=False)",
        "R.nn.layer_norm(x, g, b, axes=1), R.nn.layer_norm(x, p, -p, axes=[2, 1], epsilon=0.1, center=False)",
        "R.nn.rms_norm(x, g, axes=[1]), R.nn.rms_norm(x, p, [-1, -2]), R.nn.prelu(x, g), R.nn.prelu(x, one, axis=2)",
    ],
}


def in_group(parameters, calls):
    return graph(parameters, f'R.func_attr({{"Primitive": True}})\nreturn {calls}')


@pytest.mark.parametrize(("parameters", "calls"), [(key, calls) for key, group in CASES.items() for calls in group])
def test_loops_compute_the_numpy_meaning(parameters, calls):
    module = reread(in_group(parameters, calls))
    inputs = random_inputs(module)
    lowered = reread(through(module, lower_main))
    assert_same_outputs(evaluate(lowered, inputs), evaluate(module, inputs))


def test_every_operator_is_tried():
    tried = set(re.findall(r"R\.([\w.]+)\(", str(CASES)))
    assert set(OPERATORS) - tried == set()


@pytest.mark.parametrize(
    "call",
    [
        *("R.add(x, v)", "R.nn.gelu(x)", "R.broadcast_to(v, (4, 4))", "R.permute_dims(x)", "R.concat((x, x))"),
        *("R.sum(x, axis=1)", "R.mean(x, axis=0)", "R.matmul(x, x)", "R.nn.softmax(x)", "R.nn.rms_norm(x, v)"),
        *("R.variance(x)", "R.argmax(x, axis=1)", "R.flip(x, 1)", "R.nn.layer_norm(x, v, v, axes=1)"),
    ],
)
def test_the_loops_show_the_declared_fusion_kind(call):
    module = graph("x: f32[4, 4], v: f32[4]", call)
    (before,), legalized = module.functions["main"].bindings, through(module, legalize_ops)
    (after,) = legalized.functions["main"].bindings
    assert isinstance(before.value, CallOperator) and isinstance(after.value, CallLoops)
    assert fusion_kind(legalized.functions[after.value.function]) == OPERATORS[before.value.operator].fusion


ROW = np.array([[[1, 2, 3, 4, 5]]], "float32")
SIGNED = np.array([-7, 7, -1], "int32")


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("R.divide(x, 2)", SIGNED, [-3, 3, 0]),
        ("R.floor_divide(x, 2)", SIGNED, [-4, 3, -1]),
        ("R.mod(x, -2)", SIGNED, [-1, 1, -1]),
        ("R.floor_mod(x, -2)", SIGNED, [-1, -1, -1]),
        ("R.round(x / 2)", ROW, [[[0, 1, 2, 2, 2]]]),
        ("R.astype(x, 'int8')", np.array([-2.9, 300, np.nan, -np.inf], "float32"), [-2, 127, 0, -128]),
        ("R.argmax(x)", np.array([1, 5, 5, 0], "float32"), 1),
        ("R.max(x)", np.array([-np.inf, -np.inf], "float32"), -np.inf),
        ("R.variance(x)", ROW, 2),
        ("R.sum(x)", np.ones(3000, "float16"), 3000),
        ("R.nn.conv1d(x, R.const([[[1.0, 10.0]]]), strides=2, padding=[1, 0])", ROW, [[[10, 32, 54]]]),
        ("R.nn.max_pool1d(-x, 2, 2, 1)", ROW, [[[-1, -2, -4]]]),
        ("R.nn.max_pool1d(x, 2, 2, ceil_mode=True)", ROW, [[[2, 4, 5]]]),
        ("R.nn.max_pool1d(x, 2, 2, 1, ceil_mode=True)", ROW, [[[1, 3, 5]]]),
        ("R.nn.avg_pool1d(x, 2, 2, 1, count_include_pad=False)", ROW, [[[1, 2.5, 4.5]]]),
        ("R.nn.avg_pool1d(x, 6, 3, ceil_mode=True)", ROW, [[[3]]]),
        ("R.linear(x, x, R.const(-30000, 'float16'))", np.array([256, 64], "float16"), 39616),
        ("R.nn.avg_pool1d(x, 2, 2, 1, count_include_pad=True)", ROW, [[[0.5, 2.5, 4.5]]]),
        ("R.nn.avg_pool1d(x, 2, 2, ceil_mode=True, count_include_pad=True)", ROW, [[[1.5, 3.5, 5]]]),
        ("R.nn.adaptive_avg_pool1d(x, 3)", ROW, [[[1.5, 3, 4.5]]]),
        ("R.nn.max_pool2d(x, padding=[1, 0, 0, 2])", np.ones((1, 1, 1, 1), "uint8"), [[[[0, 0, 0], [1, 0, 0]]]]),
        ("R.cumsum(x, 2, exclusive=True)", ROW, [[[0, 1, 3, 6, 10]]]),
        ("R.topk(x, 3)[1]", np.array([5, 1, 7, 5], "int8"), [2, 0, 3]),
        ("R.scatter_elements(x, R.const([-1, 0, 2], 'int32'), x * 2)", SIGNED, [14, 7, -2]),
        ("R.sigmoid(x)", np.float16([-12]), [103 * 2.0**-24]),
        ("R.split(x, 2, axis=2)[1]", ROW, [[[4, 5]]]),
    ],
)
def test_values_worked_out_by_hand(call, x, expected):
    module = graph(f'x: R.Tensor({x.shape}, "{x.dtype}")', call)
    for stage in (module, through(module, lower_main)):
        assert evaluate(stage, {"x": x})["0"].tolist() == expected


def test_a_place_beyond_32_bits_is_computed_in_64():
    module = through(in_group("x: u8[100000, 60000]", "R.reshape(x, (60000, 100000))"), legalize_ops)
    body = module.functions["reshape"].body
    arithmetic = [node for kind in (Add, Mul) for node in find(body, kind) if used_vars(node)]
    assert arithmetic and {node.dtype for node in arithmetic} == {INT64}
