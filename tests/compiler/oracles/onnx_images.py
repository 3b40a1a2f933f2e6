"""Generators for convolutions, pools and resampling."""

import math

import numpy as np

from tests.compiler.oracles.onnx_draws import draws
from tests.support.importer_draws import FLOATS


class Window:
    """Draws the attributes of a sliding window, and an image that it fits."""

    def __init__(self, d, rank=None, *, is_pool=False):
        self.rank = rank = rank or d.pick(1, 2, 2, 3)
        self.taps = d.several(rank, 1, 3)
        d.option("kernel_shape", self.taps)
        self.strides = d.option("strides", d.several(rank, 1, 3), default=[1] * rank)
        self.auto_pad = d.option("auto_pad", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", default="NOTSET")
        self.dilations = d.option("dilations", d.several(rank, 1, 2), default=[1] * rank)
        self.spans = [(taps - 1) * gap + 1 for taps, gap in zip(self.taps, self.dilations, strict=True)]
        self.pads = [0] * (2 * rank)
        if self.auto_pad == "NOTSET":
            self.pads = d.option("pads", [d.between(0, n - is_pool) for n in self.taps * 2], default=self.pads)
        self.sizes = [span + d.between(0, 4) for span in self.spans]
        if self.auto_pad != "NOTSET" and d.name != "ConvTranspose":
            self._spell_out_padding(d, is_pool)
        room = np.array(self.sizes) + self.pads[:rank] + self.pads[rank:] - self.spans
        self.steps = (room // self.strides + 1).tolist()

    def _spell_out_padding(self, d, is_pool):
        """The runtime departs from the specification's formulas for `auto_pad` in three cases.

        It leaves dilations out, it lets `ceil_mode` add a window, and its pools crop where no padding is needed.
        """
        totals = np.zeros(self.rank, int)
        if self.auto_pad != "VALID":
            totals = (-(-np.array(self.sizes) // self.strides) - 1) * self.strides + self.spans - self.sizes
        if max(self.dilations) > 1 or (is_pool and (totals.min() < 0 or d.attributes.get("ceil_mode"))):
            halves = [totals.clip(0) // 2, (totals.clip(0) + 1) // 2][:: 1 if self.auto_pad == "SAME_UPPER" else -1]
            d.spelled_out = {"auto_pad": "NOTSET", "pads": np.concatenate(halves).tolist()}
            d.spelled_out |= {"ceil_mode": 0} if d.has("ceil_mode") else {}


def convolution_shapes(d, window):
    """Those of the image and of the weight."""
    groups, depth, filters = d.option("group", 1, 2, 3), d.between(1, 3), d.between(1, 3)
    return [d.size(), groups * depth, *window.sizes], [groups * filters, depth, *window.taps]


@draws("Conv")
def convolution(d):
    image, weight = convolution_shapes(d, Window(d))
    bias = d.ordinary(weight[:1], scale=100 * d.scale)
    return [d.ordinary(image), d.ordinary(weight, scale=min(d.scale, 50)), d.maybe(bias)]


@draws("ConvTranspose")
def transposed_convolution(d):
    window, groups = Window(d, is_pool=True), d.option("group", 1, 2)
    extra = d.option("output_padding", [d.between(0, each - 1) for each in window.strides], default=[0] * window.rank)
    if d.chance(0.3) and "pads" not in d.attributes:
        whole = (np.array(window.sizes) - 1) * window.strides + window.spans + extra
        d.set("output_shape", [max(int(size) - d.between(0, 3), 1) for size in whole])
    reach = np.array(window.spans) + extra - window.strides
    if window.auto_pad.startswith("SAME") and reach.min() < 0 and "output_shape" not in d.attributes:
        d.unsettled = "The runtime's result is smaller than the specification's, which is the input times the stride."
    channels, filters = groups * d.between(1, 2), d.between(1, 3)
    x, bias = d.ordinary([d.size(), channels, *window.sizes]), d.ordinary([groups * filters], scale=100 * d.scale)
    return [x, d.ordinary([channels, filters, *window.taps], scale=min(d.scale, 50)), d.maybe(bias)]


@draws("DeformConv")
def deformable_convolution(d):
    window = Window(d, 2)
    image, weight = convolution_shapes(d, window)
    image[0] = batch = d.size(1)
    taps = d.option("offset_group", 1, image[1]) * math.prod(window.taps)
    offset, mask = d.uniform([batch, 2 * taps, *window.steps], -2, 2), d.uniform([batch, taps, *window.steps], 0, 1)
    bias = d.ordinary(weight[:1], scale=100 * d.scale)
    return [d.ordinary(image), d.ordinary(weight, scale=min(d.scale, 50)), offset, d.maybe(bias), d.maybe(mask)]


@draws("CausalConvWithState")
def causal_convolution(d):
    (batch, channels, length), taps = d.shape(3, 3, least=1), d.between(1, 4)
    history = (taps - 1) * d.option("dilation", 1, 2, default=1)
    d.option("activation", "none", "silu", "swish")
    d.output_count = 2
    x, weight = d.ordinary([batch, channels, length]), d.ordinary([channels, 1, taps], scale=1)
    return [x, weight, d.maybe(d.ordinary([channels])), d.maybe(d.ordinary([batch, channels, history]))]


@draws("MaxPool AveragePool LpPool")
def pool(d):
    d.flag("ceil_mode"), d.flag("count_include_pad"), d.flag("storage_order"), d.option("p", 1, 2, 3)
    window = Window(d, is_pool=True)
    d.output_count = d.between(1, len(d.schema.outputs))
    is_uneven = max(window.dilations) > 1 and max(window.strides) > 1 and window.auto_pad == "NOTSET"
    if is_uneven and d.attributes.get("ceil_mode") and d.attributes.get("count_include_pad"):
        d.unsettled = "The runtime does not count what overhangs the padding, and ONNX's node test does."
    shape = [d.size(), d.size(1), *window.sizes]
    return [d.with_ties(shape) if d.name == "MaxPool" else d.ordinary(shape, scale=d.pick(1, 300, 30_000))]


@draws("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    d.option("p", 1, 2, 3)
    d.floor = d.scale = d.pick(1, 300, 10_000)
    return [d.ordinary(d.shape(3, 5, least=1))]


@draws("MaxUnpool")
def max_unpool(d):
    window, images = Window(d, is_pool=True), d.shape(2, 2, least=1)
    rank, d.floor = window.rank, 0
    sizes = (np.array(window.sizes) - 1) * window.strides + window.taps - window.pads[:rank] - window.pads[rank:]
    shape, whole = images + window.sizes, images + sizes.tolist()
    x = d.ordinary(shape)
    indices = d.numpy.choice(math.prod(whole), shape, replace=math.prod(whole) < x.size)
    return [x, indices, d.setting(d.maybe(whole))]


@draws("Col2Im")
def columns_to_image(d):
    window = Window(d)
    if window.rank != 2 and max(window.dilations) > 1:
        d.runtime_fault = "Outside two dimensions, some dilated and padded windows land on other pixels."
    x = d.ordinary([d.size(1), d.size(1) * math.prod(window.taps), math.prod(window.steps)])
    return [x, d.setting(window.sizes), d.setting(window.taps)]


def _scales(d, count, shrinks):
    return [d.pick(1.0, 2.0, 3.0, 1.5, 1.25, 1.7, *(0.5, 0.6, 0.75) * shrinks) for _ in range(count)]


@draws("Upsample Resize")
def resize(d):
    shape = [*d.shape(2, 2, least=1), *d.several(2, 2, 7)]
    is_new = d.opset >= 11
    mode = d.option("mode", "nearest", "linear", *["cubic"] * is_new)
    d.dtype, d.has_ties = d.type_of(0, [*FLOATS, "uint8", "int8", "int32"]), is_new and mode == "nearest"
    if mode != "nearest":
        d.integer_error = 1  # the specification does not say how integers are rounded
    x, scales = d.ordinary(shape), [1.0, 1.0, *_scales(d, 2, d.name == "Resize")]
    if all(int(size * scale) == size for size, scale in zip(shape, scales, strict=True)) and max(scales) > 1:
        d.unsettled = "The runtime copies an image whose size stays, whatever the scale."
    if not is_new:
        return [x, None if d.set("scales", scales) else d.setting(scales, "float32")]
    coordinates = d.option(
        "coordinate_transformation_mode",
        *("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"),
        *["half_pixel_symmetric"] * (d.opset >= 19),
        *["tf_half_pixel_for_nn"] * (d.opset < 13 and mode == "nearest"),
    )
    d.option("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    d.option("cubic_coeff_a", -0.5, -0.75), d.option("extrapolation_value", 0.0, 7.0)
    if mode != "nearest" and d.flag("antialias") | (mode == "cubic"):
        d.flag("exclude_outside")
    if d.attributes.get("antialias") and d.dtype in ("int8", "int32"):
        d.runtime_fault = "Its antialiasing keeps integers from 0 to 255."
    from_the_end = [[-2, -1]] * (coordinates != "tf_crop_and_resize")  # the runtime's `roi` passes over negative axes
    axes = d.option("axes", [2, 3], [3, 2], *from_the_end, default=range(4))
    nothing = d.constant(np.zeros(0, "float32")) if d.opset < 13 else None
    roi = nothing
    if coordinates == "tf_crop_and_resize":
        starts, ends = [0, 0, *d.uniform([2], -0.2, 0.4, "float32")], [1, 1, *d.uniform([2], 0.6, 1.2, "float32")]
        roi = np.array([side[axis] for side in (starts, ends) for axis in axes], "float32")
    if d.chance():
        return [x, roi, d.setting([scales[axis] for axis in axes], "float32")]
    if len(axes) == 2 and min(axes) > 0:  # the runtime's policies pass over negative axes
        d.option("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    sizes = [*shape[:2], *d.several(2, 1, 10)]
    return [x, roi, nothing, d.setting([sizes[axis] for axis in axes])]


@draws("GridSample")
def grid_sample(d):
    d.dtype = d.type_of(0, FLOATS)
    mode = d.option("mode", "nearest", *(("linear", "cubic") if d.opset >= 20 else ("bilinear", "bicubic")))
    rank = d.pick(2, 2, 3) if d.opset >= 20 and mode != "cubic" else 2
    d.option("padding_mode", "zeros", "border", "reflection"), d.flag("align_corners")
    shape = d.shape(rank + 2, rank + 2, least=1)
    d.floor = 2 * d.scale
    return [d.ordinary(shape), d.uniform([shape[0], *d.shape(rank, rank, least=1), rank], -1.5, 1.5)]


@draws("AffineGrid")
def affine_grid(d):
    d.flag("align_corners")
    rank = d.pick(2, 3)
    shape = d.shape(rank + 2, rank + 2, least=1)
    d.floor = 2 * d.scale
    return [d.ordinary([shape[0], rank, rank + 1]), d.setting(shape)]


@draws("RoiAlign")
def roi_align(d):
    shape, count = [*d.shape(2, 2, least=1), *d.several(2, 3, 8)], d.size(1)
    d.option("mode", "avg", "avg", "avg", "max"), d.set("sampling_ratio", d.pick(0, 1, 1, 2, 2, 3, 3))
    d.option("output_height", 2, 3), d.option("output_width", 1, 4), d.option("spatial_scale", 0.5, 1.5)
    d.option("coordinate_transformation_mode", "half_pixel", "output_half_pixel")
    corners = np.sort(d.uniform([count, 2, 2], -2, 9), axis=1).reshape(count, 4)
    d.floor = 2 * d.scale
    return [d.ordinary(shape), corners, d.integers([count], 0, shape[0] - 1)]
