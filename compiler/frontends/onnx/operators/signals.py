"""Fourier transforms and filter banks. The last axis of a signal holds a real part, and perhaps an imaginary one."""

from __future__ import annotations

import numpy as np

from compiler.common.arrays import Array
from compiler.frontends.graph.axes import along
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.tensors import element_type
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand
from compiler.ops.loops import working_type

MAX_TRANSFORM_LENGTH = 2048  # the matrix grows with its square
MEL_CORNER_HERTZ = 700


def _fourier_matrix(length: int, samples: int, parts: int, inverse: bool, onesided: bool) -> Array:
    """What each part of each sample adds to each part of each result."""
    results = length // 2 + 1 if onesided and not inverse else length
    turns = np.outer(np.arange(samples), np.arange(results)) % length / length
    roots = np.exp((2j if inverse else -2j) * np.pi * turns).round(15) / (length if inverse else 1)
    real_row, imaginary_row = np.stack([roots.real, roots.imag], -1), np.stack([-roots.imag, roots.real], -1)
    matrix = np.stack([real_row, imaginary_row][:parts], 1)
    if inverse and onesided:  # each frequency but the first and the middle also stands for its mirror image
        matrix = matrix[..., :1]
        matrix[1 : (length + 1) // 2] *= 2
    return matrix


def _transform(node: OnnxNode, x: Operand, axis: int, length: int, inverse: bool, onesided: bool) -> Operand:
    """A product with the Fourier matrix. That is more work than an FFT, but it is one kernel for any length."""
    dtype, parts = node.dtype(x), node.static_size(x, -1)
    if length < 1 or parts not in (1, 2):
        raise node.invalid("A transform needs a length of 1 or more, and a last axis of size 1 or 2.")
    if length > MAX_TRANSFORM_LENGTH:
        raise node.unsupported(f"of more than {MAX_TRANSFORM_LENGTH:,} points", "Transform shorter frames.")
    samples = min(node.static_size(x, axis), length // 2 + 1 if inverse and onesided else length)
    matrix = _fourier_matrix(length, samples, parts, inverse, onesided).astype(working_type(dtype).name)
    signal = node.cast(node.slice(x, axis, 0, samples), working_type(dtype))
    between = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: node.rank(x) - 2 - axis]
    operands = node.tuple_of([signal, node.constant(matrix, "fourier")])
    return node.cast(node.call("einsum", operands, subscripts=f"...n{between}p,npkq->...k{between}q"), dtype)


@converts("DFT", until=20)
def dft(
    node: OnnxNode, x: Operand, dft_length: Operand | None = None, *, axis: int, inverse: int, onesided: int
) -> Operand:
    axis = node.axis(x, axis)
    if axis == node.rank(x) - 1:
        raise node.invalid("The last axis of a signal holds real and imaginary parts.", "Transform another axis.")
    size = node.static_size(x, axis)
    length = node.only_int(dft_length) if dft_length else 2 * (size - 1) if inverse and onesided else size
    return _transform(node, x, axis, length, bool(inverse), bool(onesided))


@converts("DFT", since=20)
def dft_along_input(
    node: OnnxNode,
    x: Operand,
    length: Operand | None = None,
    axis: Operand | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Operand:
    return dft(node, x, length, axis=node.only_int(axis) if axis else -2, inverse=inverse, onesided=onesided)


@converts("STFT")
def short_time_transform(
    node: OnnxNode,
    signal: Operand,
    frame_step: Operand,
    window: Operand | None = None,
    frame_length: Operand | None = None,
    *,
    onesided: int,
) -> Operand:
    if node.rank(signal) != 3 or (window and node.rank(window) != 1) or (step := node.only_int(frame_step)) < 1:
        raise node.invalid("`STFT` needs a signal of rank 3, a window of rank 1 and a step of 1 or more.")
    if frame_length:
        length = node.only_int(frame_length)
    else:
        length = node.static_size(window, 0) if window else node.static_size(signal, 1)
    starts = node.call("arange", start=0, end=build.sub(node.shape(signal)[1], length - 1), step=step, dtype=INT64)
    places = node.call("add", along(node, starts, 0, 2), node.call("arange", start=0, end=length, dtype=INT64))
    frames: Operand = node.widened(node.call("take", signal, places, axis=1))
    if window:
        frames = node.call("multiply", frames, node.reshape(node.widened(window), [length, 1]))
    return node.cast(_transform(node, frames, 2, length, inverse=False, onesided=bool(onesided)), node.dtype(signal))


@converts("MelWeightMatrix")
def mel_weights(
    node: OnnxNode,
    num_mel_bins: Operand,
    dft_length: Operand,
    sample_rate: Operand,
    lower_edge_hertz: Operand,
    upper_edge_hertz: Operand,
    *,
    output_datatype: int,
) -> Operand:
    """Triangles whose corners are evenly spaced in `log(700 + hertz)`, rounded down to whole frequency bins."""
    count, length = node.only_int(num_mel_bins), node.only_int(dft_length)
    exact = working_type(node.dtype(lower_edge_hertz))
    lowest, highest, rate = (node.cast(each, exact) for each in (lower_edge_hertz, upper_edge_hertz, sample_rate))
    base = node.call("add", lowest, MEL_CORNER_HERTZ)
    ratio = node.call("divide", node.call("add", highest, MEL_CORNER_HERTZ), base)
    fractions = node.call("divide", node.call("arange", start=0, end=count + 2, dtype=exact), count + 2)
    rise = node.call("multiply", base, node.call("subtract", node.call("power", ratio, fractions), 1))
    corners = node.call("floor_divide", node.call("multiply", node.call("add", lowest, rise), length + 1), rate)
    left, peak, right = (node.slice(corners, 0, first, first + count) for first in range(3))
    bins = along(node, node.call("arange", start=0, end=length // 2 + 1, dtype=exact), 0, 2)
    foot = node.call("where", node.call("less", bins, peak), left, right)
    slope = node.call("divide", node.call("subtract", bins, foot), node.call("subtract", peak, foot))
    is_under = node.call("logical_and", node.call("less", left, bins), node.call("less", bins, right))
    weights = node.call("where", node.call("equal", bins, peak), 1, node.call("where", is_under, slope, 0))
    return node.cast(weights, element_type(output_datatype, node.origin))
