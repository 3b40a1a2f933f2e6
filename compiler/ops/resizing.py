"""Resizing an image as TVM does. Each axis is scaled by the ratio of its two sizes, and places are found in float32."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.dtype import BFLOAT16, FLOAT16, FLOAT32, INT32, DType
from compiler.ir.expr import Expr, Or
from compiler.ir.origin import unsupported
from compiler.ops.arithmetic import astype_meaning, divide
from compiler.ops.attributes import Floats, Sizes
from compiler.ops.checks import bad_attribute, need_choice, need_elements, need_rank, need_sizes, shape_mismatch, shaped
from compiler.ops.loops import Index, Loops, Tensor, replaced
from compiler.ops.operator import Fusion, operator
from compiler.ops.sampling import kernel_meaning, kernel_weight

_OFFSETS = {"nearest_neighbor": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}  # of the pixels that are read
_CROP = "tf_crop_and_resize"
_MODES = ["half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "align_corners", "asymmetric", _CROP]
# What is added to a place, and how it is then rounded. The small amounts are TVM's allowance for a GPU's division.
_ROUNDINGS = {
    "round": (0.0, "nearbyint"),
    "round_prefer_floor": (-0.5, "ceil"),
    "round_prefer_ceil": (0.5, "floor"),
    "floor": (1e-5, "floor"),
    "ceil": (-1e-5, "ceil"),
}


def _rounding(method: str, mode: str) -> tuple[float, str]:
    return _ROUNDINGS[method or ("round" if mode == "align_corners" else "floor")]


def _windows(roi: Sequence[float] | None, rank: int) -> list[tuple[float, float]]:
    """Where each axis is cropped. In three dimensions, TVM lists the last axis first."""
    ends = np.resize(roi or [0.0], (2, rank)).T.tolist()
    return [(start, end) for start, end in (ends[::-1] if rank == 3 else ends)]


def _place(at: Expr, old: Expr, new: Expr, mode: str, window: tuple[float, float]) -> Expr:
    x, before, after = (build.cast(each, FLOAT32) for each in (at, old, new))
    scale, last, steps = divide(before, after), build.sub(before, 1), build.sub(after, 1)
    centre = build.mul(build.add(x, 0.5), scale)
    if mode == _CROP:
        start, end = window
        inside = build.add(build.mul(last, start), divide(build.mul(build.mul(x, end - start), last), steps))
        return build.select(build.less(0, steps), inside, build.mul(last, (start + end) / 2))
    return {
        "half_pixel": build.sub(centre, 0.5),
        "pytorch_half_pixel": build.select(build.less(0, steps), build.sub(centre, 0.5), 0),
        "tf_half_pixel_for_nn": centre,
        "align_corners": build.mul(divide(last, build.maximum(steps, 1)), x),
        "asymmetric": build.mul(scale, x),
    }[mode]


def _places_meaning(old: int, new: int, mode: str, window: tuple[float, float]) -> Array:
    single = np.float32
    x, scale, (start, end) = np.arange(new, dtype=single), single(old) / single(max(new, 1)), map(single, window)
    if mode == _CROP and new > 1:
        return start * single(old - 1) + x * single(window[1] - window[0]) * single(old - 1) / single(new - 1)
    if mode == _CROP:
        return x + (start + end) / 2 * single(old - 1)
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and new == 1):
        return x * (single(old - 1) / single(max(new - 1, 1)))
    return x * scale if mode == "asymmetric" else (x + 0.5) * scale - (0 if mode == "tf_half_pixel_for_nn" else 0.5)


def _declare_resize(axes: str, rounds: str) -> None:
    rank = len(axes)

    @operator(f"image.resize{rank}d", Fusion.ANCHOR)
    def resize(
        loops: Loops,
        data: Tensor,
        size: Sizes,
        roi: Floats | None = None,
        layout: str = f"NC{axes}",
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = rounds,
        cubic_alpha: float = -0.75,
        cubic_exclude: bool = False,
        extrapolation_value: float = 0.0,
        out_dtype: DType | None = None,
    ) -> Tensor:
        """One axis after another. Beyond the edge, the edge's pixel is read."""
        mode = coordinate_transformation_mode
        need_elements(loops, "numbers", data)
        need_rank(loops, data, rank + 2)
        need_choice(loops, "layout", layout, [f"NC{axes}", f"N{axes}C"])
        need_choice(loops, "method", method, list(_OFFSETS))
        need_choice(loops, "coordinate_transformation_mode", mode, _MODES)
        need_choice(loops, "rounding_method", rounding_method, [*_ROUNDINGS, ""])
        need_sizes(loops, size)
        if method != "nearest_neighbor" and data.dtype not in (FLOAT16, BFLOAT16, FLOAT32):
            fix = 'Convert it first, with `R.astype(x, "float32")`.'
            raise unsupported(loops.origin, f"interpolating {data.dtype}, which TVM does in float32", fix)
        if len(size) not in (1, rank) or (mode == _CROP and len(roi or [0]) not in (1, 2 * rank)):
            raise bad_attribute(loops, f"resizes {rank} axes", f"Give {rank} sizes, and {2 * rank} numbers for `roi`.")
        if any(build.int_value(data.shape[layout.index(axis)]) == 0 for axis in axes):
            raise shape_mismatch(
                loops, f"has no pixels to read, as {shaped(data)}", "Give it an image that is not empty."
            )

        def along(image: Tensor, axis: int, new: Expr, window: tuple[float, float]) -> Tensor:
            last = build.cast(build.sub(image.shape[axis], 1), FLOAT32)

            def pixel(i: Index, at: Expr) -> Expr:
                inside = build.cast(build.minimum(build.maximum(at, 0), last), INT32)
                return build.cast(image[replaced(i, axis, inside)], FLOAT32)

            def is_outside(at: Expr) -> Expr:
                return build.binary(Or, build.less(at, 0), build.less(last, at))

            def element(i: Index) -> Expr:
                place = _place(i[axis], image.shape[axis], new, mode, window)
                if method == "nearest_neighbor":
                    nudge, how = _rounding(rounding_method, mode)
                    value = pixel(i, build.call(how, build.add(place, nudge)))
                else:
                    near = [build.add(build.call("floor", place), offset) for offset in _OFFSETS[method]]
                    slope = cubic_alpha if method == "cubic" else None
                    weights = [kernel_weight(build.call("abs", build.sub(place, at)), slope) for at in near]
                    if slope is not None and cubic_exclude:
                        weights = [build.select(is_outside(at), 0, w) for at, w in zip(near, weights, strict=True)]
                    value = reduce(build.add, (build.mul(pixel(i, at), w) for at, w in zip(near, weights, strict=True)))
                    value = divide(value, reduce(build.add, weights)) if slope is not None and cubic_exclude else value
                return build.select(is_outside(place), extrapolation_value, value) if mode == _CROP else value

            return loops.compute(replaced(image.shape, axis, new), element, f"resized_{layout[axis].lower()}")

        image = data
        for axis, new, window in zip(axes, size * rank, _windows(roi, rank), strict=False):
            image = along(image, layout.index(axis), new, window)
        return loops.compute(image.shape, lambda i: build.cast(image[i], out_dtype or data.dtype))

    @resize.meaning
    def _resize_meaning(
        data: Array,
        size: Sequence[int],
        roi: Sequence[float] | None,
        layout: str,
        method: str,
        mode: str,
        rounding_method: str,
        cubic_alpha: float,
        cubic_exclude: bool,
        extrapolation_value: float,
        out_dtype: np.dtype[Any] | None,
    ) -> Array:
        image = data.astype("float32").astype(float)
        for letter, new, window in zip(axes, [*size] * rank, _windows(roi, rank), strict=False):
            image = np.moveaxis(image, layout.index(letter), -1)
            old = image.shape[-1]
            places = _places_meaning(old, new, mode, window)[:, None]
            if method == "nearest_neighbor":
                nudge, how = _rounding(rounding_method, mode)
                pixels, weights = getattr(np, how.replace("nearbyint", "rint"))(places + np.float32(nudge)), 1
            else:
                pixels = np.floor(places) + _OFFSETS[method]
                weights = kernel_meaning(places - pixels, cubic_alpha if method == "cubic" else None)
            if method == "cubic" and cubic_exclude:
                kept = np.where((pixels >= 0) & (pixels < old), weights, 0)
                weights = kept / kept.sum(-1, keepdims=True)
            image = (image[..., pixels.clip(0, old - 1).astype(int)] * weights).sum(-1)
            if mode == _CROP:
                image = np.where((places[:, 0] < 0) | (places[:, 0] > old - 1), extrapolation_value, image)
            image = np.moveaxis(image, -1, layout.index(letter))
        return np.asarray(astype_meaning(image, out_dtype or data.dtype))


_declare_resize("HW", rounds="round")
_declare_resize("DHW", rounds="")
