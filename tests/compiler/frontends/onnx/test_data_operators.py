"""Older opsets and mixes of attributes that ONNX's node tests miss, against ONNX Runtime or ONNX's own reference."""

import copy

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx.model import import_onnx
from compiler.reference.evaluate import evaluate
from tests.support.programs import checked_outputs

RANDOM = np.random.default_rng(0)
ML = "ai.onnx.ml"


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def scales(*shape):
    return RANDOM.uniform(0.01, 0.05, shape).astype("float32")


def ints(low, high, *shape, dtype="int64"):
    return RANDOM.integers(low, high, shape).astype(dtype)


def u8(*shape):
    return ints(0, 256, *shape, dtype="uint8")


def i8(*shape):
    return ints(-50, 50, *shape, dtype="int8")


def case(op_type, opset, *inputs, outputs=1, domain="", **attributes):
    """A model of one node, and its inputs by name."""
    feeds = {f"x{at}": np.asarray(each) for at, each in enumerate(inputs) if each is not None}
    names, results = (
        [f"x{at}" * (each is not None) for at, each in enumerate(inputs)],
        [f"y{at}" for at in range(outputs)],
    )
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    node = helper.make_node(op_type, names, results, domain=domain, **attributes)
    graph = helper.make_graph([node], op_type, declared, list(map(helper.make_empty_tensor_value_info, results)))
    opsets = [helper.make_opsetid(*each) for each in ({"": 17} | {domain: opset}).items()]
    return pytest.param(helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds, id=f"{op_type}-{opset}")


GRAMS = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2, "ngram_counts": [0, 2, 6]}
GRAMS |= {"pool_int64s": [0, 2, 1, 1, 2, 0, 0, 1, 2]}

IN_ONNX_RUNTIME = [
    case("GatherElements", 11, floats(4, 5, 3), ints(-5, 5, 2, 7, 3, dtype="int32"), axis=-2),
    case("GatherND", 11, floats(4, 5, 3), ints(-4, 4, 2)),
    case("GatherND", 13, floats(2, 3, 4, 5), ints(-4, 4, 2, 3, 6, 1), batch_dims=2),
    case("Scatter", 9, floats(4, 5), ints(0, 5, 3, 8), floats(3, 8), axis=1),
    case("ScatterElements", 18, floats(4, 5), ints(-4, 4, 9, 2), floats(9, 2), reduction="mul"),
    case("ScatterElements", 16, floats(9) > 1, ints(0, 9, 9), floats(9) > 0, reduction="add"),
    case("ScatterND", 11, floats(4, 5, 3), [-1, 2], floats(3)),
    case("ScatterND", 18, floats(4, 5, 3), ints(-4, 4, 3, 6, 2), floats(3, 6, 3), reduction="max"),
    case("TensorScatter", 24, floats(3, 5, 2, 2), floats(3, 4, 2, 2), [0, 4, 7], axis=1, mode="circular"),
    case("TensorScatter", 24, floats(3, 2, 5, 2), floats(3, 2, 2, 2)),
    case("ReverseSequence", 10, floats(5, 3, 2), [0, 5, 2]),
    case("CumSum", 11, floats(3, 4, 5), np.int32(-2), exclusive=1, reverse=1),
    case("CumSum", 14, ints(-9, 9, 3, 1), 1, exclusive=1),
    case("TopK", 7, floats(6, 3), k=4, axis=0, outputs=2),
    case("TopK", 10, np.floor(floats(3, 20)), [20], outputs=2),
    case("TopK", 11, ints(0, 4, 2, 9, 3), [5], axis=1, largest=0, outputs=2),
    case("TopK", 11, floats(2, 3), [0], outputs=2),
    case("OneHot", 9, ints(0, 6, 2, 3), 4, floats(2), axis=0),
    case("OneHot", 11, np.float32([-1, 2, -9]), np.float32([3]), floats(2)),
    case("Trilu", 14, floats(2, 3, 5) > 0, -1, upper=0),
    case("EyeLike", 9, floats(3, 5), k=-1, dtype=TensorProto.INT64),
    case("Hardmax", 7, floats(2, 3, 4)),
    case("Hardmax", 11, np.floor(floats(2, 3, 4)), axis=0),
    case("Hardmax", 13, np.floor(floats(2, 3, 4)), axis=1),
    case("Einsum", 12, floats(2, 1, 3, 4), floats(1, 5, 4, 2), equation="...ij, ...jk"),
    case("Einsum", 12, floats(3, 4), floats(4, 2), floats(2, 2), equation="zb,bc,cc->cz"),
    case("Det", 11, floats(2, 3, 6, 6)),
    case("Det", 11, np.float32([[[0, 1, 2], [0, 3, 4], [0, 5, 7]], [[0, 1, 0], [1, 0, 0], [0, 0, 2]]])),
    case("QuantizeLinear", 10, np.float32([0.5, 1.5, 2.5, -3, 1e9]), np.float32(1)),
    case("QuantizeLinear", 13, floats(3, 4, 3) * 3, scales(3), i8(3), axis=-3),
    case("QuantizeLinear", 21, floats(2, 7), scales(2, 3), u8(2, 3), block_size=3),
    case("DequantizeLinear", 10, ints(-(2**30), 2**30, 5, dtype="int32"), scales()),
    case("DequantizeLinear", 13, i8(4, 4), scales(4), i8(4), axis=0),
    case("DequantizeLinear", 21, u8(5, 2), scales(3, 2), u8(3, 2), axis=0, block_size=2),
    case("DynamicQuantizeLinear", 11, floats(4, 5), outputs=3),
    case("MatMulInteger", 10, u8(2, 4, 4), i8(4, 4), u8(), i8(4)),
    case("QLinearMatMul", 10, u8(4, 4), scales(), u8(), i8(4, 4), scales(4), i8(4), scales() * 9, u8()),
    case("ConvInteger", 10, u8(1, 4, 6, 5), u8(2, 2, 3, 2), u8(), group=2, strides=[2, 1], auto_pad="SAME_LOWER"),
    case(
        *("QLinearConv", 10, u8(2, 3, 7), scales(), u8(), i8(4, 3, 3), scales(4), np.int8(0), scales() * 9, u8()),
        ints(-999, 999, 4, dtype="int32"),
        pads=[2, 1],
        dilations=[2],
    ),
    case("DFT", 17, floats(2, 5, 3, 2), 8),
    case("DFT", 17, floats(2, 3, 9, 1), 7, axis=2, onesided=1),
    case("DFT", 20, floats(2, 3, 6, 2), inverse=1),
    case("STFT", 17, floats(2, 30, 1), 4, floats(7), onesided=0),
    case("STFT", 17, floats(1, 20, 1), 5, None, 10),
    case("MelWeightMatrix", 17, 40, 400, 16000, np.float32(20), np.float32(7600)),
    case("TfIdfVectorizer", 9, ints(0, 3, 2, 12), mode="TF", ngram_indexes=[4, 0, 6, 1, 2], **GRAMS),
    case("TfIdfVectorizer", 9, ints(0, 3, 5), mode="IDF", ngram_indexes=range(5), weights=floats(5), **GRAMS),
    case("Scaler", 1, ints(0, 9, 2, 3), offset=floats(3), scale=floats(3), domain=ML),
    case("LinearRegressor", 1, floats(4, 3), coefficients=floats(6), intercepts=floats(2), targets=2, domain=ML),
    case("ArrayFeatureExtractor", 1, floats(5), [4, 0], domain=ML),
    *(
        case("Normalizer", 1, floats(3, 4) * np.float32([[1], [0], [1]]), norm=norm, domain=ML)
        for norm in ("MAX", "L1", "L2")
    ),
]

BLOCK_BYTES = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}

IN_THE_REFERENCE = [
    *(case("DFT", 20, floats(2, 4, 3, 2), length, 1, inverse=1, onesided=1) for length in (None, 3, 4, 7, 12)),
    case("STFT", 17, floats(2, 12, 2), 3, floats(4), onesided=0),
    case("MatMulInteger", 10, u8(2, 4, 4), u8(4, 3), u8(2, 4, 1)),
    case("ScatterElements", 29, ints(2**62, 2**63 - 1, 3), ints(-3, 3, 9), ints(-9, 2**63 - 1, 9), reduction="mean"),
    case("ScatterND", 29, i8(3, 2), ints(-3, 3, 9, 1), i8(9, 2), reduction="mean"),
    case("Adam", 1, 0.1, 3, *RANDOM.random((4, 3)), outputs=3, domain="ai.onnx.preview.training"),
    *(
        case("DequantizePacked", 29, u8(40 * size), format=f"gguf:{name}", shape=[20, 64])
        for name, size in BLOCK_BYTES.items()
    ),
]


def expected_of(model, feeds):
    if any(each.values[0] is model for each in IN_THE_REFERENCE):
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(model).run(None, feeds)
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, feeds)


def assert_matches(outputs, expected):
    for got, wanted in zip(outputs.values(), expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(("model", "feeds"), IN_ONNX_RUNTIME + IN_THE_REFERENCE)
def test_the_imported_graph_means_the_same(model, feeds):
    assert_matches(evaluate(import_onnx(model.SerializeToString(), feeds, []), feeds), expected_of(model, feeds))


@pytest.mark.parametrize(("model", "feeds"), IN_ONNX_RUNTIME)
def test_sizes_may_be_left_open(model, feeds):
    opened = copy.deepcopy(model)
    for each in opened.graph.input:
        for dimension in each.type.tensor_type.shape.dim:
            dimension.Clear()
    assert_matches(evaluate(import_onnx(opened.SerializeToString(), feeds, []), feeds), expected_of(model, feeds))


@pytest.mark.long
@pytest.mark.parametrize(("model", "feeds"), IN_ONNX_RUNTIME + IN_THE_REFERENCE)
def test_the_kernels_compute_the_same(model, feeds):
    assert_matches(checked_outputs(model.SerializeToString(), feeds), expected_of(model, feeds))


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        case("Det", 11, floats(40, 40)),
        case("DFT", 20, floats(1, 5000, 1)),
        case("QuantizeLinear", 21, floats(3), scales(), output_dtype=TensorProto.FLOAT16),
        case("DequantizePacked", 29, u8(66), format="gguf:iq2_xxs", shape=[256]),
        case("LinearRegressor", 1, floats(4, 3), coefficients=floats(3), post_transform="PROBIT", domain=ML),
    ],
)
def test_what_is_not_handled_is_refused_by_name(model, feeds):
    with pytest.raises(DiagnosticError) as caught:
        import_onnx(model.SerializeToString(), feeds, [])
    assert caught.value.diagnostic.code == "unsupported"
    assert model.graph.node[0].op_type in caught.value.diagnostic.message
