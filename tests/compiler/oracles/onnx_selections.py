"""Generators for the operators whose results' sizes depend on data."""

import math

import numpy as np

from tests.compiler.oracles.onnx_draws import draws


@draws("NonZero")
def nonzero(d):
    return [d.with_ties(d.shape(1)) if d.chance() else d.extreme(d.shape(1))]


@draws("Compress")
def compress(d):
    shape = d.shape(1)
    axis = d.option("axis", d.axis(len(shape)) if d.opset >= 11 else d.between(0, len(shape) - 1))
    length = math.prod(shape) if axis is None else shape[axis]
    return [d.extreme(shape), d.ordinary([d.pick(length, d.between(0, length))], "bool")]


@draws("Unique")
def unique(d):
    shape = d.shape(1, 3, least=1)
    d.option("axis", d.axis(len(shape))), d.flag("sorted")
    d.output_count = d.between(1, 4)
    return [d.with_ties(shape)]


@draws("NonMaxSuppression")
def non_max_suppression(d):
    images, classes, count = d.size(1), d.size(1), d.pick(1, 5, 20)
    d.flag("center_point_box")
    limits = [np.int64([d.pick(0, 2, 100)]), np.float32([d.pick(0, 0.2, 0.5)]), np.float32([d.pick(0.3, 0.9, 2)])]
    return [
        d.uniform([images, count, 4], 0, 1),
        d.uniform([images, classes, count], 0, 1),
        *limits[: d.pick(0, 1, 2, 3, 3)],
    ]
