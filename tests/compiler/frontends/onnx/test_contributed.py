"""ONNX Runtime's contributed operators, held to ONNX Runtime."""

import copy

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx.contributed import MICROSOFT, SCHEMAS
from compiler.frontends.onnx.model import import_onnx
from compiler.reference.evaluate import evaluate
from tests.compiler.frontends.onnx.test_data_operators import case, floats, i8, ints, scales, u8
from tests.support.programs import checked_outputs


def ours(op_type, *inputs, **attributes):
    """`case` takes `opset` for the model's, and QLinearSoftmax has an attribute of that name."""
    opset = attributes.pop("opset", None)
    drawn = case(op_type, 1, *inputs, domain=MICROSOFT, **attributes)
    drawn.values[0].graph.node[0].attribute.extend([helper.make_attribute("opset", opset)] if opset else [])
    return drawn


def i32(*values):
    return np.array(values, "int32")


def unsigned(*shape):
    """A tensor, its scale and its zero point."""
    return u8(*shape), scales(), ints(100, 150, dtype="uint8")


def signed(*shape):
    return i8(*shape), scales(), i8()


def skip_norm(op_type, *weights):
    drawn = ours(op_type, floats(2, 3, 8), floats(1, 3, 8), *weights, epsilon=0.1, outputs=4)
    graph = drawn.values[0].graph
    graph.node[0].output[1:3] = "", ""
    del graph.output[1:3]
    return drawn


def grouped(lengths, tokens, held, *more, packed=False, **attributes):
    """Four heads of 16 features share two. After the step, the sequences have these lengths."""
    batch = len(lengths)
    new = [floats(batch, tokens, 128), None, None] if packed else [floats(batch, tokens, n) for n in (64, 32, 32)]
    past = [None if held is None else floats(batch, 2, held, 16) for _ in range(2)]
    places, total = i32(*lengths) - 1, np.int32(max(tokens, *lengths))
    return ours(
        "GroupQueryAttention", *new, *past, places, total, *more, num_heads=4, kv_num_heads=2, outputs=3, **attributes
    )


def packed(bits, zero_points=None, *more, K=40):
    blocks = -(-K // 16)
    weights = u8(5, blocks, 2 * bits), scales(5, blocks)
    return ours("MatMulNBits", floats(2, 3, K), *weights, zero_points, *more, K=K, N=5, bits=bits, block_size=16)


X, IMAGE, RESULT = floats(2, 3, 8), floats(1, 2, 5, 5), (np.float32(0.05), np.uint8(120))
PROJECTION, QKV, MASK = (
    (floats(8, 24) / 3, floats(24)),
    (X, floats(2, 5, 8), floats(2, 5, 12)),
    i32([1, 1, 1], [1, 1, 0]),
)
IDS, TABLES = (ints(0, 9, 2, 3, dtype="int32"), MASK), (floats(9, 8), floats(5, 8), floats(2, 8), floats(8), floats(8))
TURNS, PAST = (floats(12, 8), floats(12, 8)), floats(2, 2, 2, 4, 4)

CASES = [
    ours("Gelu", X),
    ours("BiasGelu", X, floats(8)),
    ours("FastGelu", X, floats(8)),
    ours("QuickGelu", X),
    case("SimplifiedLayerNormalization", 17, X, floats(3, 8), axis=1, epsilon=0.1),
    case("LayerNormalization", 12, X, floats(8), floats(8)),
    skip_norm("SkipLayerNormalization", floats(8), floats(8), floats(8)),
    skip_norm("SkipLayerNormalization", floats(8)),
    skip_norm("SkipSimplifiedLayerNormalization", floats(8), floats(8)),
    ours("EmbedLayerNormalization", *IDS, *TABLES, MASK, outputs=3),
    ours("EmbedLayerNormalization", IDS[0], None, *TABLES[:2], None, *TABLES[3:], None, i32([4, 0, 2]), outputs=2),
    ours("FusedMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.5),
    ours("FusedMatMul", floats(3, 2, 6, 4), floats(5, 2, 6, 4), transBatchA=1, transBatchB=1, transB=1),
    ours("FusedConv", IMAGE, floats(3, 2, 3, 3), floats(3), floats(1, 3, 5, 5), pads=[1] * 4, activation="Relu"),
    ours("FusedConv", IMAGE, floats(2, 1, 2, 2), group=2, activation="Clip", activation_params=[0.0, 1.0]),
    ours("FusedConv", IMAGE, floats(2, 2, 2, 2), activation="HardSigmoid", activation_params=[0.3, 0.4]),
    ours("FusedGemm", floats(3, 4), floats(5, 4), floats(5), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    ours("FusedGemm", floats(3, 4), floats(4, 5), activation="Tanh"),
    ours("Attention", X, *PROJECTION, MASK, num_heads=2),
    ours("Attention", X, *PROJECTION, i32(3, 2), None, floats(1, 2, 3, 3), num_heads=2, scale=0.3),
    ours("Attention", X, *PROJECTION, i32(3, 2, 1, 0), num_heads=2, mask_filter_value=-2.0),
    ours("Attention", X, *PROJECTION, ints(0, 2, 2, 3, 3, dtype="int32"), num_heads=2, mask_filter_value=-3.0),
    ours("Attention", X, *PROJECTION, num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    ours("Attention", X, *PROJECTION, None, PAST, num_heads=2, unidirectional=1, outputs=2),
    ours("MultiHeadAttention", *QKV, floats(28), i32(5, 3), floats(2, 1, 3, 5), num_heads=2),
    ours("MultiHeadAttention", X, floats(2, 2, 5, 4), floats(2, 2, 5, 4), floats(24), num_heads=2),
    ours("MultiHeadAttention", X, X, X, None, None, None, *PAST, num_heads=2, unidirectional=1, outputs=3),
    ours("MultiHeadAttention", floats(2, 1, 8), floats(2, 5, 8), floats(2, 5, 8), num_heads=2, unidirectional=1),
    ours("RotaryEmbedding", floats(2, 3, 32), ints(0, 12, 2, 3), *TURNS),
    ours("RotaryEmbedding", floats(2, 2, 3, 16), [4], *TURNS, interleaved=1),
    ours("RotaryEmbedding", floats(2, 3, 48), [1], *TURNS, num_heads=2, rotary_embedding_dim=16),
    grouped([4, 4], 4, None),
    grouped([4, 4], 4, 0, *TURNS, do_rotary=1, packed=True),
    grouped([6, 3], 1, 5, *TURNS, do_rotary=1, rotary_interleaved=1),
    grouped([7], 3, 10, local_window_size=2, softcap=2.0, scale=0.5),
    grouped([7], 3, 4, *TURNS, ints(0, 12, 1, 3), floats(1, 1, 3, 7), floats(4), do_rotary=1),
    grouped([5], 2, 3, smooth_softmax=1, softcap=0.0, k_quant_type="NONE"),
    grouped([5], 2, 3, causal=0, softcap=-1.0),
    grouped([4, 4], 4, 0, *TURNS, np.int64([[1, 2, 3, 4], [5, 6, 7, 8]]), do_rotary=1),
    packed(4),
    packed(4, u8(5, 2), None, floats(5)),
    packed(4, floats(5, 3)),
    packed(4, None, ints(0, 2, 32, dtype="int32"), K=32),
    packed(8, u8(5, 3)),
    packed(2, u8(5, 1), K=64),
    ours("GatherBlockQuantized", u8(5, 16), ints(-5, 5, 2, 3), scales(5, 2), block_size=16),
    ours("GatherBlockQuantized", u8(5, 24), ints(0, 5, 4), scales(5, 3), u8(5, 2), block_size=16),
    ours("GatherBlockQuantized", u8(5, 20), ints(0, 5, 4), scales(5, 2), u8(5, 2), block_size=16, bits=8),
    ours("QuantizeLinear", X, scales(3), i8(3), axis=1),
    ours("DequantizeLinear", *unsigned(2, 3)),
    ours("QLinearAdd", *unsigned(2, 3), *unsigned(3), *RESULT),
    ours("QLinearMul", *signed(2, 3), *signed(2, 1), scales()),
    ours("QLinearSigmoid", *unsigned(2, 3), np.float32(1 / 256), np.uint8(0)),
    ours("QLinearLeakyRelu", *unsigned(2, 3), *RESULT, alpha=0.3),
    ours("QLinearSoftmax", *unsigned(2, 3, 4), np.float32(1 / 256), np.uint8(0), axis=1, opset=13),
    ours("QLinearSoftmax", *unsigned(2, 3, 4), np.float32(1 / 256), np.uint8(0), axis=1, opset=11),
    ours("QLinearGlobalAveragePool", *unsigned(2, 3, 4, 4), *RESULT),
    ours("QLinearGlobalAveragePool", *unsigned(2, 4, 4, 3), *RESULT, channels_last=1),
    ours("QLinearAveragePool", *unsigned(1, 2, 5, 5), *RESULT, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    ours("QLinearConcat", *RESULT, *unsigned(2, 3), *unsigned(2, 1), axis=1),
    ours("QLinearWhere", MASK > 0, *unsigned(2, 3), *unsigned(3), *RESULT),
    ours("QGemm", *unsigned(3, 4), i8(5, 4), scales(5), i8(5), ints(-99, 99, 5, dtype="int32"), *RESULT, transB=1),
    ours("QGemm", *unsigned(4, 3), *unsigned(4, 5), transA=1, alpha=0.5),
    ours("MatMulIntegerToFloat", u8(2, 3, 4), i8(4, 5), scales(1), scales(5), u8(1), i8(5), floats(5)),
    ours("DynamicQuantizeMatMul", X, i8(8, 5), scales(5), i8(5), floats(5)),
    ours("QAttention", u8(2, 3, 8), i8(8, 24), floats(24), scales(), scales() / 9, MASK, u8(), i8(), num_heads=2),
    ours("QEmbedLayerNormalization", *IDS, *(u8(*each.shape) for each in TABLES), MASK, *scales(5), *u8(5), outputs=2),
]  # fmt: skip


def assert_matches(outputs, model, feeds):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for got, wanted in zip(outputs.values(), session.run(None, feeds), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_every_operator_has_a_case():
    assert {name for _, name in SCHEMAS} <= {each.values[0].graph.node[0].op_type for each in CASES}


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize(("model", "feeds"), CASES)
def test_the_imported_graph_means_the_same(model, feeds, is_open):
    given = copy.deepcopy(model)
    for each in given.graph.input if is_open else ():
        for dimension in each.type.tensor_type.shape.dim:
            dimension.Clear()
    assert_matches(evaluate(import_onnx(given.SerializeToString(), feeds, []), feeds), model, feeds)


@pytest.mark.long
@pytest.mark.parametrize(("model", "feeds"), CASES)
def test_the_kernels_compute_the_same(model, feeds):
    assert_matches(checked_outputs(model.SerializeToString(), feeds), model, feeds)


def test_the_padding_of_a_first_prompt_changes_no_real_token():
    model, feeds = grouped([4, 2], 4, 0, *TURNS, do_rotary=1).values
    wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]
    got = checked_outputs(model.SerializeToString(), feeds, target="llvm")["0"]
    np.testing.assert_allclose(got[:, :2], wanted[:, :2], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(got[0], wanted[0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("drawn", "code", "words"),
    [
        (grouped([4], 4, 0, k_quant_type="PER_TENSOR"), "unsupported", "with the attribute `k_quant_type`"),
        (ours("Attention", X, *PROJECTION, None, None, None, i32(0), num_heads=2), "unsupported", "these inputs"),
        (ours("MultiHeadAttention", *QKV, num_heads=2, unidirectional=1), "unsupported", "fewer new keys"),
        (grouped([7], 3, 4, local_window_size=0), "unsupported", "no keys"),
        (ours("SkipLayerNormalization", X, X, floats(8), outputs=2), "unsupported", "statistics"),
        (ours("FusedGemm", floats(3, 4), floats(4, 5), activation="Selu"), "unsupported", '"Selu"'),
        (ours("Attention", X, *PROJECTION), "bad-attribute", "needs `num_heads`"),
        (ours("Attention", X, *PROJECTION, num_heads=2.0), "bad-attribute", "of the kind INT"),
        (ours("Attention", X, *PROJECTION, num_heads=3), "bad-attribute", "divide into 3 heads"),
        (ours("QLinearAdd", u8(3), None, None, *unsigned(3), *RESULT), "bad-attribute", "needs its input `a_scale`"),
    ],
)
def test_a_refusal_says_what_is_wrong(drawn, code, words):
    model, feeds = drawn.values
    with pytest.raises(DiagnosticError) as caught:
        import_onnx(model.SerializeToString(), feeds, [])
    assert (caught.value.diagnostic.code, words in caught.value.diagnostic.message) == (code, True), caught.value
