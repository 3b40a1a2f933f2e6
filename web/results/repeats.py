"""Finds the layers of a model in a list of boxes or lines, as runs that come again and again."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_LONGEST_LAYER = 500
_FEWEST_REPEATED = 4


class Repetition(NamedTuple):
    start: int
    period: int
    times: int

    @property
    def stop(self) -> int:
        return self.start + self.period * self.times

    @property
    def repeated(self) -> int:
        """How many items follow the first time."""
        return self.period * (self.times - 1)


def repetitions(items: Sequence[Hashable]) -> list[Repetition]:
    """The runs in which some items come again and again, in order. Of two that overlap, the one that repeats more."""
    numbers: dict[Hashable, int] = {}
    codes = np.array([numbers.setdefault(item, len(numbers)) for item in items])
    is_free, chosen = np.ones(len(items), bool), []
    for found in sorted(_runs(codes), key=lambda each: -each.repeated):
        if is_free[found.start : found.stop].all():
            is_free[found.start : found.stop] = False
            chosen.append(found)
    return sorted(chosen)


def _runs(codes: NDArray[np.int_]) -> Iterator[Repetition]:
    for period in range(1, min(_LONGEST_LAYER, len(codes) // 2) + 1):
        edges = np.flatnonzero(np.diff(codes[period:] == codes[:-period], prepend=False, append=False))
        starts, again = edges[::2], (edges[1::2] - edges[::2]) // period
        for index in np.flatnonzero(again * period >= _FEWEST_REPEATED):
            yield Repetition(int(starts[index]), period, int(again[index]) + 1)
