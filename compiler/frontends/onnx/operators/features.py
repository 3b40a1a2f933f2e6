"""The numeric operators of classical machine learning. Features lie along the last axis."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import FLOAT32, FLOAT64, INT64
from compiler.ir.graph import Operand

ML = "ai.onnx.ml"


def _floats(node: OnnxNode, values: Sequence[float], name: str) -> Operand:
    return node.constant(np.array(values, np.float32), name)


@converts("Binarizer", domain=ML)
def binarize(node: OnnxNode, x: Operand, *, threshold: float) -> Operand:
    real = x if node.dtype(x).is_float else node.cast(x, FLOAT32)
    return node.cast(node.call("greater", real, threshold), node.dtype(x))


@converts("ArrayFeatureExtractor", domain=ML)
def pick_features(node: OnnxNode, x: Operand, indices: Operand) -> Operand:
    rows = node.call("expand_dims", x, axis=0) if node.rank(x) == 1 else x
    return node.call("take", rows, node.call("flatten", indices), axis=-1)


@converts("Scaler", domain=ML)
def scale_features(node: OnnxNode, x: Operand, *, offset: tuple[float, ...], scale: tuple[float, ...]) -> Operand:
    if node.rank(x) > 2:
        raise node.unsupported("of more than two axes", "Give it a matrix with a row for each sample.")
    exact = FLOAT64 if node.dtype(x) is FLOAT64 else FLOAT32
    centred = node.call("subtract", node.cast(x, exact), node.cast(_floats(node, offset, "offset"), exact))
    return node.call("multiply", node.cast(centred, FLOAT32), _floats(node, scale, "scale"))


@converts("Normalizer", domain=ML)
def normalize(node: OnnxNode, x: Operand, *, norm: str) -> Operand:
    x = node.cast(x, FLOAT32)
    if norm == "MAX":
        divisor = node.call("max", x, axis=-1, keepdims=True)
    elif norm == "L1":
        divisor = node.call("sum", node.call("abs", x), axis=-1, keepdims=True)
    elif norm == "L2":
        divisor = node.call("sqrt", node.call("sum", node.call("square", x), axis=-1, keepdims=True))
    else:
        raise node.invalid(f'`Normalizer` has no norm "{norm}".', 'Use "MAX", "L1" or "L2".')
    return node.call("divide", x, node.call("where", node.call("equal", divisor, 0), 1, divisor))


@converts("LinearRegressor", domain=ML)
def regress(
    node: OnnxNode, x: Operand, *, coefficients: tuple[float, ...], targets: int, intercepts: tuple[float, ...] = ()
) -> Operand:
    rows = node.cast(node.call("expand_dims", x, axis=0) if node.rank(x) == 1 else x, FLOAT32)
    weights = node.reshape(_floats(node, coefficients, "coefficients"), [targets, -1])
    return node.call("linear", rows, weights, _floats(node, intercepts, "intercepts") if intercepts else None)


def _occurrences(node: OnnxNode, x: Operand, grams: Operand, length: int, stride: int) -> Operand:
    """How often each row of `grams` appears in each row of `x`, with its items `stride` apart."""
    starts = max(node.static_size(x, -1) - (length - 1) * stride, 0)
    seen = (node.slice(x, -1, item * stride, item * stride + starts) for item in range(length))
    same = node.call("equal", node.call("expand_dims", node.stack(seen, -1), axis=-2), grams)
    return node.call("sum", node.call("min", node.cast(same, FLOAT32), axis=-1), axis=-2)


@converts("TfIdfVectorizer")
def count_grams(
    node: OnnxNode,
    x: Operand,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: tuple[int, ...],
    ngram_indexes: tuple[int, ...],
    pool_int64s: tuple[int, ...],
    weights: tuple[float, ...] = (),
) -> Operand:
    """The pool lists the single items, then the pairs, and so on. `ngram_counts` says where each length starts."""
    if mode not in ("TF", "IDF", "TFIDF") or node.rank(x) not in (1, 2) or not ngram_indexes:
        raise node.invalid(
            '`TfIdfVectorizer` needs a vector or a matrix, indexes, and the mode "TF", "IDF" or "TFIDF".'
        )
    if weights and mode != "TF" and ngram_indexes != tuple(range(len(weights))):
        # The specification orders the weights like the pool, and ONNX Runtime like the output.
        raise node.unsupported("with weights and shuffled `ngram_indexes`", "List the pool in the output's order.")
    x, batch, first = node.cast(x, INT64), node.shape(x)[:-1], 0
    counts = node.call("zeros", shape=[*batch, max(ngram_indexes) + 1], dtype=FLOAT32)
    for length, (start, stop) in enumerate(pairwise([*ngram_counts, len(pool_int64s)]), start=1):
        pool = node.constant(np.array(pool_int64s[start:stop], np.int64), "grams")
        slots = np.array(ngram_indexes[first : (first := first + (stop - start) // length)], np.int64)
        if slots.size and min_gram_length <= length <= max_gram_length:
            places = node.call("broadcast_to", node.constant(slots, "slots"), shape=[*batch, slots.size])
            for skip in range(min(max_skip_count, node.static_size(x, -1)) + 1 if length > 1 else 1):
                found = _occurrences(node, x, node.reshape(pool, [-1, length]), length, skip + 1)
                counts = node.call("scatter_elements", counts, places, found, axis=-1, reduction="add")
    counts = node.call("minimum", counts, 1) if mode == "IDF" else counts
    return node.call("multiply", counts, _floats(node, weights, "weights")) if weights and mode != "TF" else counts
