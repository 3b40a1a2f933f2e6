"""Generators for the operators on quantized and packed numbers."""

import math

import numpy as np

from tests.compiler.oracles.onnx_draws import code_of, draws
from tests.compiler.oracles.onnx_images import Window, convolution_shapes

_BLOCK_BYTES = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}
_BLOCK_BYTES |= {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210}


def _codes(d, shape, dtype):
    return d.integers(shape, np.iinfo(dtype).min, np.iinfo(dtype).max, dtype)


def _scales(d, shape, dtype):
    """Powers of two make ties, and leave no doubt about how a quotient is rounded."""
    return np.asarray(2.0 ** d.integers(shape, -6, 2)).astype(dtype)


def _parameter_shape(d, shape):
    """One scale for the whole, for each slice or for each block."""
    if not d.has("axis") or d.chance(0.3):
        return []
    axis = d.option("axis", d.axis(len(shape))) % len(shape)
    block = d.option("block_size", 0, 2, 3, default=0)
    return [*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]] if block else [shape[axis]]


@draws("QuantizeLinear")
def quantize(d):
    d.dtype, kind = d.type_of(0, ["float16", "float32"]), d.type_of(2)
    shape = d.shape(2, least=1)
    each = _parameter_shape(d, shape)
    d.flag("saturate"), d.option("output_dtype", code_of(kind)), d.option("precision", code_of(d.dtype))
    x = d.pick(d.ordinary(shape), d.integers(shape, -40, 40).astype(d.dtype) / 8, d.extreme(shape, nan=False))
    if d.opset >= 28:  # the runtime has no kernel yet, and the reference goes through int32 before it saturates
        x = x.clip(-1000, 1000)
    return [x, _scales(d, each, d.dtype), d.maybe(_codes(d, each, kind))]


@draws("DequantizeLinear")
def dequantize(d):
    shape, kind, d.floor = d.shape(2, least=1), d.dtype, 0
    each, d.dtype = _parameter_shape(d, shape), d.type_of(1)
    d.option("output_dtype", code_of(d.dtype))
    zero_point = None if kind == "int32" else d.maybe(_codes(d, each, kind))
    return [d.extreme(shape, kind), d.uniform(each, 0.001, 2), zero_point]


@draws("DynamicQuantizeLinear")
def quantize_dynamically(d):
    d.output_count = 3
    x = d.ordinary(d.shape(1, least=1))
    return [d.pick(x, x, np.abs(x), -np.abs(x), 0 * x)]


def _with_parameters(d, left, right, per_channel):
    """The operands of an integer product, or of a quantized one with its scales."""
    kinds = d.pick(("uint8", "uint8"), ("int8", "int8"), ("uint8", "int8"))
    a, b = _codes(d, left, kinds[0]), _codes(d, right, kinds[1])
    if kinds[0] != kinds[1]:
        if d.name == "QLinearConv":  # the reference misreads per-channel scales outside two dimensions
            b //= 2  # so that the runtime cannot saturate
        else:
            d.runtime_fault = "On an x86 without VNNI, it saturates each sum of two such products to 16 bits."
    each = d.pick([], per_channel)
    zeros = _codes(d, [], kinds[0]), _codes(d, each, kinds[1])
    if "Integer" in d.name:
        return [a, b, *map(d.maybe, zeros)]
    real, d.integer_error = d.type_of(1), 1  # a product of scales may round either way
    left_scale, right_scale, scale = (d.uniform(shape, 0.01, 0.05, real) for shape in ([], each, []))
    return [a, left_scale, zeros[0], b, right_scale, zeros[1], scale * 8, _codes(d, [], kinds[0])]


@draws("MatMulInteger QLinearMatMul")
def product(d):
    rows, depth, columns = d.shape(3, 3, least=1)
    return _with_parameters(d, [*d.shape(0, 1), rows, depth], [depth, columns], [columns])


@draws("ConvInteger QLinearConv")
def convolution(d):
    image, weight = convolution_shapes(d, Window(d))
    operands = _with_parameters(d, image, weight, weight[:1])
    return [*operands, *[d.maybe(d.integers(weight[:1], -5000, 5000, "int32"))] * d.takes(8)]


@draws("Pack Unpack")
def pack(d):
    shape, word = d.shape(1, 3), d.pick("uint8", "uint32")
    axis, word_bits = d.option("axis", d.axis(len(shape))), 8 * np.dtype(word).itemsize
    if d.chance():
        radix, group = 2 ** d.set("bits", d.between(1, 8)), 1
    else:
        radix, group = d.set("radix", d.pick(3, 5, 10)), d.set("group_size", d.between(1, 5))
    if d.name == "Pack":
        d.option("output_type", code_of(word))
        return [d.integers(shape, 0, radix - 1, "uint8")]
    count = shape[axis]
    shape[axis] = math.ceil(math.ceil(count / group) * (radix**group - 1).bit_length() / word_bits)
    return [_codes(d, shape, word) if radix & (radix - 1) == 0 else np.ones(shape, word), d.setting(count)]


@draws("DequantizePacked")
def dequantize_packed(d):
    name, size = d.pick(*_BLOCK_BYTES.items())
    rows, blocks = d.size(1), d.between(1, 2)
    d.set("format", f"gguf:{name}"), d.set("shape", [rows, (256 if name.endswith("_k") else 32) * blocks])
    d.option("output_dtype", *map(code_of, ("float16", "float32", "float64")))
    return [_codes(d, [rows * blocks * size], "uint8")]
