"""Moves floats in their last bits, as another device's rounding might."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from compiler.common.arrays import Array

AMOUNTS = {"bfloat16": 2.0**-6, "float16": 2.0**-9, "float32": 2.0**-17, "float64": 2.0**-44}  # relative

# The intrinsics and the operators whose results a device need not round correctly.
_APPROXIMATED = (
    "exp exp2 exp10 expm1 log log2 log10 log1p pow power sqrt rsqrt erf erfc sigmoid hypot atan2 "
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "nn.gelu nn.gelu_tanh nn.silu nn.selu nn.softplus nn.softmax nn.log_softmax"
)
APPROXIMATED = frozenset(_APPROXIMATED.split())


class Nudge(NamedTuple):
    pattern: int
    direction: int
    is_for_results: bool = False  # of the approximated functions. Otherwise it is for the inputs

    def of(self, array: Array) -> Array:
        """Each float moves by an amount that depends on its value alone, so that ties stay ties.

        Small round numbers stay put: arithmetic on them is exact, and they are what tests of rounding are made of.
        """
        if array.dtype.name not in AMOUNTS:
            return array
        with np.errstate(all="ignore"):
            scrambled = array.view(f"u{array.itemsize}").astype(np.uint64) + np.uint64(self.pattern)
            for _ in range(2):
                scrambled = (scrambled ^ scrambled >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
            share = (scrambled >> np.uint64(48)) / 2.0**15 - 1  # between -1 and 1
            if self.is_for_results:  # they get one pattern only, which must leave none where it was
                share = (share + np.copysign(1, share)) / 2
            moved = (array * (1 + self.direction * AMOUNTS[array.dtype.name] * share)).astype(array.dtype)
            is_round = (np.abs(array) <= 1024) & (array * np.float64(16) % 1 == 0)
            return np.where(is_round | ~np.isfinite(moved), array, moved)


# Each goes both ways. Inputs and results are nudged apart, or a result's nudge would differ between the two.
INPUT_NUDGES = [Nudge(pattern, direction) for pattern in (1, 2) for direction in (1, -1)]
RESULT_NUDGES = [Nudge(1, direction, is_for_results=True) for direction in (1, -1)]
