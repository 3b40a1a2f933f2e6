"""ONNX's neural-network operators against ONNX Runtime, in the opsets and combinations that the node tests miss."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx.model import import_onnx
from compiler.ir.graph import CallOperator
from compiler.ir.printer.module import print_module
from compiler.passes.graph.aot_lower_main import lower_main
from compiler.reference.evaluate import evaluate
from tests.support.graphs import through

BATCH = 2


def case(op_type, opset, *inputs, outputs=1, **attributes):
    """A tuple is the shape of a random input, where "n" is symbolic. A list or an array is an initializer."""
    words = [f"{name}={value}" for name, value in attributes.items()]
    return pytest.param(op_type, opset, inputs, outputs, attributes, id=" ".join([f"{op_type}-{opset}", *words]))


def model_of(op_type, opset, inputs, outputs, attributes):
    random, arrays, declared, initializers, names = np.random.default_rng(0), {}, [], [], []
    for position, given in enumerate(inputs):
        names.append("" if given is None else f"x{position}")
        if isinstance(given, tuple):
            arrays[names[-1]] = random.normal(size=[BATCH if size == "n" else size for size in given]).astype("float32")
            declared.append(helper.make_tensor_value_info(names[-1], 1, given))
        elif given is not None:
            array = np.asarray(given)
            array = array.astype("float32") if array.dtype.kind == "f" else array
            initializers.append(numpy_helper.from_array(array, names[-1]))
    results = [f"y{position}" for position in range(outputs)]
    node = helper.make_node(op_type, names, results, **attributes)
    graph = helper.make_graph(
        [node], "layer", declared, map(helper.make_empty_tensor_value_info, results), initializers
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), arrays


IMAGE = ("n", 4, 7, 6)
CHANNELS = [(4,), (4,), (4,), [0.5, 1.0, 2.0, 3.0]]
LENGTHS = np.array([2, 3], "int32")
REGIONS = [[[-3.0, 1.5, 9.0, 20.0], [2.0, 2.0, 2.5, 7.0], [0.0, 0.0, 11.0, 12.0]], [1, 0, 1]]

CASES = [
    case("Conv", 7, IMAGE, (6, 2, 3, 2), (6,), group=2, pads=[0, 1, 2, 0], strides=[2, 1], dilations=[1, 2]),
    case("Conv", 11, ("n", 2, 8), (3, 2, 4), auto_pad="SAME_LOWER", strides=[3]),
    case("Conv", 22, (1, 1, 4, 5, 3), (2, 1, 2, 3, 1), auto_pad="SAME_UPPER", strides=[1, 2, 3]),
    case("ConvTranspose", 7, IMAGE, (4, 3, 3, 2), (6,), group=2, pads=[3, 0, 1, 1], strides=[2, 3], dilations=[1, 2]),
    case("ConvTranspose", 11, ("n", 2, 5), (2, 1, 3), auto_pad="SAME_LOWER", strides=[2]),
    case("ConvTranspose", 11, ("n", 2, 5), (2, 1, 4), auto_pad="SAME_UPPER", strides=[2], output_padding=[1]),
    case("ConvTranspose", 11, IMAGE, (4, 1, 3, 3), output_shape=[12, 14], strides=[2, 2]),
    case("ConvTranspose", 11, ("n", 2, 5), (2, 3, 1), output_shape=[15], strides=[3]),
    case("MaxPool", 7, IMAGE, kernel_shape=[3, 2], pads=[1, 0, 2, 1], strides=[2, 3]),
    case("MaxPool", 12, IMAGE, outputs=2, kernel_shape=[3, 2], pads=[1, 1, 0, 1], dilations=[2, 3], strides=[2, 1]),
    case("MaxPool", 12, IMAGE, outputs=2, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1, storage_order=1),
    case("MaxPool", 8, (2, 2, 3, 4, 5), outputs=2, kernel_shape=[2, 2, 2], auto_pad="SAME_LOWER", storage_order=1),
    case("AveragePool", 7, IMAGE, kernel_shape=[2, 3], auto_pad="SAME_UPPER", strides=[2, 2], count_include_pad=1),
    case(
        "AveragePool", 19, IMAGE, kernel_shape=[2, 3], strides=[2, 2], pads=[0, 1] * 2, ceil_mode=1, count_include_pad=1
    ),
    case("LpPool", 18, IMAGE, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1, p=3),
    case("LpPool", 7, IMAGE, kernel_shape=[2, 2], p=1),
    case("GlobalLpPool", 7, IMAGE, p=3),
    case("GlobalAveragePool", 7, ("n", 3, 5)),
    case("GlobalMaxPool", 7, ("n", 3, 2, 3, 2)),
    case("BatchNormalization", 7, ("n", 2, 2), (2, 2), (2, 2), (2, 2), [[1.0, 2.0], [3.0, 0.5]], spatial=0),
    case("BatchNormalization", 9, ("n", 4), *CHANNELS, epsilon=0.1),
    case("LayerNormalization", 17, IMAGE, (7, 6), outputs=3, axis=2),
    case("LayerNormalization", 17, ("n", 3, 4), (1, 3, 1), (1, 1, 4)),
    case("RMSNormalization", 23, IMAGE, (6,), axis=-2),
    case("GroupNormalization", 21, IMAGE, (4,), (4,), num_groups=2),
    case("InstanceNormalization", 7, ("n", 4, 5), (4,), (4,), epsilon=0.1),
    case("LRN", 7, IMAGE, size=3, alpha=0.5, bias=2.0),
    case("LpNormalization", 7, IMAGE, p=1, axis=1),
    case("Pad", 7, IMAGE, pads=[0, 1, -2, 0, 1, -1, 3, -2], value=1.5),
    case("Pad", 11, ("n", 5), [0, -1, 0, 2], mode="reflect"),
    case("Pad", 13, ("n", 5), [1, 2, 0, -3], ()),
    case("Pad", 19, IMAGE, [8, 1, -1, 2], None, [-1, 2], mode="edge"),
    case("CenterCropPad", 18, IMAGE, [4, 9], axes=[2, -1]),
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    case("Upsample", 9, IMAGE, [1.0, 1.0, 1.7, 3.0]),
    case("Resize", 10, IMAGE, [1.0, 1.0, 0.6, 1.5]),
    case("Resize", 10, IMAGE, [1.0, 1.0, 0.6, 1.5], mode="linear"),
    case("Resize", 11, IMAGE, [], [1.0, 1.0, 1.5, 0.5], coordinate_transformation_mode="tf_half_pixel_for_nn"),
    *(
        case("Resize", 19, ("n", 1, 10, 6), None, [1.0, 1.0, 0.7, 1.9], coordinate_transformation_mode=how, **more)
        for how in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
        for more in ({"nearest_mode": "floor"}, {"mode": "linear"}, {"mode": "cubic", "exclude_outside": 1})
    ),
    case("Resize", 13, (2, 11), None, [1.0, 1 / 3], nearest_mode="floor"),
    case("Resize", 18, IMAGE, None, None, [3, 9], axes=[2, 3], mode="linear", antialias=1, exclude_outside=1),
    case("Resize", 18, IMAGE, None, None, [5, 3], axes=[2, 3], mode="linear", keep_aspect_ratio_policy="not_smaller"),
    case(
        "Resize",
        13,
        (4, 5),
        [0.1, 1.2, 0.9, 0.0],
        None,
        [1, 6],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=7.0,
    ),
    case("DepthToSpace", 7, IMAGE, blocksize=2),
    case("SpaceToDepth", 7, ("n", 2, 6, 3), blocksize=3),
    case("Col2Im", 18, ("n", 8, 12), [5, 6], [2, 2], strides=[2, 1], dilations=[1, 3], pads=[1, 0, 0, 1]),
    *(
        case("GridSample", 16, IMAGE, ("n", 5, 4, 2), mode=mode, padding_mode=padding, align_corners=aligned)
        for mode in ("nearest", "bilinear", "bicubic")
        for padding, aligned in [("zeros", 1), ("border", 0), ("reflection", 0), ("reflection", 1)]
    ),
    case("AffineGrid", 20, (2, 2, 3), [2, 1, 3, 4]),
    case("RoiAlign", 10, IMAGE, *REGIONS, sampling_ratio=2, output_height=3, output_width=2, spatial_scale=0.5),
    case("RoiAlign", 16, IMAGE, *REGIONS, sampling_ratio=3, output_height=2, output_width=2),
    case(
        "DeformConv",
        19,
        IMAGE,
        (6, 2, 2, 3),
        ("n", 24, 3, 2),
        (6,),
        ("n", 12, 3, 2),
        group=2,
        offset_group=2,
        strides=[2, 2],
    ),
    case("RNN", 7, (3, "n", 2), (1, 4, 2), (1, 4, 4), None, None, (1, "n", 4), outputs=2, hidden_size=4, clip=0.5),
    *(
        case("GRU", 7, (3, 2, 4), (2, 6, 4), (2, 6, 2), (2, 12), LENGTHS, (2, 2, 2), outputs=2, **more)
        for linear in (0, 1)
        for more in [{"hidden_size": 2, "direction": "bidirectional", "linear_before_reset": linear}]
    ),
    *(
        case("LSTM", 14, (3, 2, 4), (1, 8, 4), (1, 8, 2), (1, 16), LENGTHS, *[(1, 2, 2)] * 2, (1, 6), outputs=3, **more)
        for more in (
            {"hidden_size": 2, "direction": "reverse", "clip": 0.7},
            {"hidden_size": 2, "input_forget": 1},
            {
                "hidden_size": 2,
                "activations": ["HardSigmoid", "Softsign", "LeakyRelu"],
                "activation_alpha": [0.3, 0.1],
                "activation_beta": [0.4],
            },
        )
    ),
]


@pytest.mark.parametrize(("op_type", "opset", "inputs", "outputs", "attributes"), CASES)
def test_a_layer_matches_onnx_runtime(op_type, opset, inputs, outputs, attributes):
    model, arrays = model_of(op_type, opset, inputs, outputs, attributes)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays)
    module = import_onnx(model.SerializeToString(), {}, [])
    for stage in (module, through(module, lower_main)):
        for actual, wanted in zip(evaluate(stage, arrays).values(), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4, strict=True)
    assert "float64" not in print_module(module).replace("T.float64", "")


def test_group_weights_are_for_each_group_in_opset_18():
    model, arrays = model_of("GroupNormalization", 18, [(1, 4, 1), [2.0, 3.0], [10.0, 20.0]], 1, {"num_groups": 2})
    arrays["x0"][0, :, 0] = [-5, 5, 7, 1]
    (result,) = evaluate(import_onnx(model.SerializeToString(), {}, []), arrays).values()
    np.testing.assert_allclose(result.ravel(), [8, 12, 23, 17], rtol=1e-5)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "operator"),
    [
        ("Conv", [IMAGE, (2, 4, 3, 3)], {"auto_pad": "SAME_UPPER"}, "nn.conv2d"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2, 2]}, "nn.max_pool2d"),
        ("GlobalAveragePool", [IMAGE], {}, "nn.adaptive_avg_pool2d"),
        ("BatchNormalization", [IMAGE, *CHANNELS], {}, "nn.batch_norm"),
        ("LayerNormalization", [IMAGE, (6,), (6,)], {}, "nn.layer_norm"),
    ],
)
def test_a_common_layer_is_one_call(op_type, inputs, attributes, operator):
    module = import_onnx(model_of(op_type, 17, inputs, 1, attributes)[0].SerializeToString(), {}, [])
    values = [binding.value for binding in module.functions[module.entry].bindings]
    assert [value.operator for value in values if isinstance(value, CallOperator)] == [operator]


@pytest.mark.parametrize(
    ("op_type", "opset", "inputs", "outputs", "attributes"),
    [
        case("Conv", 11, IMAGE, (2, 4, 3, 3), kernel_shape=[2, 2]),
        case("Conv", 11, IMAGE, (2, 4, 3, 3), strides=[0, 1], auto_pad="SAME_UPPER"),
        case("ConvTranspose", 11, IMAGE, (3, 4, 3, 3)),
        case("MaxPool", 12, (3, 3), kernel_shape=[2]),
        case("BatchNormalization", 9, IMAGE, *CHANNELS, outputs=5),
        case("GroupNormalization", 21, IMAGE, (4,), (4,), num_groups=3),
        case("Pad", 13, (3,), [-2, -2]),
        case("Resize", 13, IMAGE, None, [1.0, 1.0, 1e30, 1.0]),
        case("Resize", 13, IMAGE),
        case("DepthToSpace", 13, IMAGE, blocksize=3),
        case("RoiAlign", 16, IMAGE, *REGIONS, mode="median"),
        case("RNN", 14, (1000, 1, 2), (1, 4, 2), (1, 4, 4)),
        case("GRU", 14, (3, 1, 2), (1, 6, 2), (1, 6, 2), direction="bidirectional"),
    ],
)
def test_a_refusal_names_the_node(op_type, opset, inputs, outputs, attributes):
    with pytest.raises(DiagnosticError) as caught:
        import_onnx(model_of(op_type, opset, inputs, outputs, attributes)[0].SerializeToString(), {}, [])
    assert f"`y0` ({op_type})" in caught.value.diagnostic.message and caught.value.diagnostic.fix
