"""One plane of an output as a small picture, since a pattern or a stray NaN is seen sooner than it is read."""

from __future__ import annotations

import base64
import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compiler.common.arrays import Array

MAX_SIDE = 256
_RAMP = np.array([(24, 20, 72), (63, 70, 200), (46, 168, 190), (160, 222, 130), (255, 244, 150)])  # as in results.css
_NOT_FINITE = (230, 30, 60)


@dataclass(frozen=True)
class HeatMap:
    url: str  # a PNG image, as a data: URL
    subscript: str  # the elements shown, such as "[0, 0, :, ::2]"
    rows: int
    columns: int
    low: float
    high: float
    is_finite: bool


def has_plane(shape: Sequence[int]) -> bool:
    return 0 not in shape and sum(size > 1 for size in shape) >= 2


def heat_map(array: Array) -> HeatMap:
    """The last two axes that are longer than 1, at index 0 of the others. Long axes are sampled at even steps."""
    axes = [axis for axis, size in enumerate(array.shape) if size > 1][-2:]
    steps = [math.ceil(size / MAX_SIDE) if axis in axes else 0 for axis, size in enumerate(array.shape)]
    plane = array[tuple(slice(None, None, step) if step else 0 for step in steps)].astype(np.float64)
    finite = np.isfinite(plane)
    low, high = (float(pick(plane[finite])) if finite.any() else 0.0 for pick in (np.min, np.max))
    level = (np.where(finite, plane, low) / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halves cannot overflow
    pixels = np.stack([np.interp(level, np.linspace(0, 1, len(_RAMP)), channel) for channel in _RAMP.T], axis=-1)
    pixels[~finite] = _NOT_FINITE
    subscript = ", ".join({0: "0", 1: ":"}.get(step, f"::{step}") for step in steps)
    url = "data:image/png;base64," + base64.b64encode(_png(pixels.round().astype(np.uint8))).decode()
    return HeatMap(url, f"[{subscript}]", plane.shape[0], plane.shape[1], low, high, bool(finite.all()))


def _png(pixels: Array) -> bytes:
    """Eight-bit RGB, with no filter on any row."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
