"""What a program needs of a parameter's values, and drawing such values from a seed."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from compiler.common.arrays import Array
from compiler.ir.dtype import BOOL, FLOAT8_E8M0, DType


@dataclass(frozen=True)
class Need:
    lowest: float = -math.inf
    highest: float = math.inf
    nonzero: bool = False
    distinct: bool = False  # it says where to store, so repeats would collide
    repeating: bool = False  # it says where work-items add, so repeats are to be expected, and must be tried
    ascending: bool = False  # it holds the bounds of loops, as the row offsets of a sparse matrix do
    fan_in: int = 1  # it holds weights, and so many products with them are summed
    exactly: tuple[int | float, ...] = ()  # its elements, where a check demands these

    def __and__(self, other: Need) -> Need:
        return Need(
            max(self.lowest, other.lowest),
            min(self.highest, other.highest),
            self.nonzero or other.nonzero,
            self.distinct or other.distinct,
            self.repeating or other.repeating,
            self.ascending or other.ascending,
            max(self.fan_in, other.fan_in),
            self.exactly or other.exactly,
        )


def positive(dtype: DType) -> Need:
    return Need(lowest=0.5 if dtype.is_float else 1)


def divisor(dtype: DType) -> Need:
    return positive(dtype) if dtype.is_float else Need(nonzero=True)


# For the first argument, by the name of an intrinsic or of an operator.
DOMAINS = {
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "rsqrt", "pow", "power"], Need(lowest=0.5)),
    **dict.fromkeys(["asin", "acos", "atanh"], Need(-0.9, 0.9)),
    "acosh": Need(lowest=1.5),
}


def draw(name: str, shape: tuple[int, ...], dtype: DType, need: Need, seed: int) -> Array:
    """Each name has a stream of its own, so that giving one input, or adding one, leaves the others as they were."""
    random = np.random.default_rng([seed, int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])])
    count = math.prod(shape)
    if len(need.exactly) == count:
        values = np.array(need.exactly)
    elif dtype is BOOL:
        values = random.integers(int(need.nonzero or need.lowest > 0), 1, count, dtype=bool, endpoint=True)
    elif dtype.is_float:
        values = _floats(random, count, dtype, need & positive(dtype) if dtype is FLOAT8_E8M0 else need)
    else:
        values = _integers(random, count, dtype, need, usual=(-100, 100) if shape else (1, 8))
    return values.astype(dtype.name, copy=False).reshape(shape)


def _floats(random: np.random.Generator, count: int, dtype: DType, need: Need) -> Array:
    precision = np.float64 if dtype.bits == 64 else np.float32
    values: Array
    if math.isinf(need.lowest) and math.isinf(need.highest):
        values = random.standard_normal(count, precision)
        values /= math.sqrt(need.fan_in)
        return values
    lowest = need.highest - 1.5 if math.isinf(need.lowest) else need.lowest
    highest = lowest + 1.5 if math.isinf(need.highest) else max(need.highest, lowest)
    values = random.random(count, precision)
    values *= highest - lowest
    values += lowest
    return values


def _integers(random: np.random.Generator, count: int, dtype: DType, need: Need, usual: tuple[int, int]) -> Array:
    lowest = min(usual[0], need.highest) if math.isinf(need.lowest) else need.lowest
    highest = max(usual[1], lowest) if math.isinf(need.highest) else need.highest
    if count == 1 and lowest < 1 <= highest:  # a lone 0 tends to mean that nothing is computed
        lowest = 1
    first = min(max(math.ceil(lowest), dtype.lowest), dtype.highest)
    last = max(min(math.floor(highest), dtype.highest), first)
    if need.distinct and count <= last - first + 1 < 1 << 62:
        values: Array = random.choice(last - first + 1, count, replace=False) + first
    else:
        values = random.integers(first, last, count, dtype=np.int8 if dtype.bits < 8 else dtype.name, endpoint=True)
    if need.repeating:
        values[1:2] = values[-1:] = values[:1]
    if need.nonzero:
        values[values == 0] = last or first or 1
    return np.sort(values) if need.ascending else values
