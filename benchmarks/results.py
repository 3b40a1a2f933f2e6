"""Judging outputs, holding ratios against their targets, and printing tables."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from compiler.common.arrays import Array

Figure = float | Literal["WRONG", "failed"]  # a wrong output has no time, so it cannot get into a ratio


def judged(time: float, output: Array, expected: Array) -> Figure:
    """The tolerance allows for float32 sums taken in another order."""
    tolerance = 1e-4 * np.abs(expected).max()
    is_right = output.shape == expected.shape and np.allclose(output, expected, rtol=1e-3, atol=tolerance)
    return time if is_right else "WRONG"


def ratio(numerator: Figure, denominator: Figure) -> float:
    """NaN unless both are figures. NaN spreads through a mean, and meets no target."""
    if isinstance(numerator, str) or isinstance(denominator, str) or not denominator:
        return math.nan
    return numerator / denominator


def fastest(figures: Iterable[Figure]) -> Figure:
    return min((figure for figure in figures if not isinstance(figure, str)), default="failed")


def geometric_mean(ratios: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, ratios)))


def shown(figure: Figure, unit: str = "") -> str:
    """Three significant digits."""
    if isinstance(figure, str):
        return figure
    if math.isnan(figure):
        return "none"
    return (f"{figure:.0f}" if figure >= 99.95 or not figure else f"{figure:#.3g}") + unit


class Target(NamedTuple):
    what: str
    measured: float
    side: Literal["at least", "at most"]
    bound: float
    unit: str = "x"

    @property
    def is_met(self) -> bool:
        return self.measured >= self.bound if self.side == "at least" else self.measured <= self.bound

    def row(self) -> list[str]:
        wanted = f"{self.side} {self.bound:g}{self.unit}"
        return [self.what, shown(self.measured, self.unit), wanted, "met" if self.is_met else "missed"]


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self, *, markdown: bool) -> str:
        """The first column is set to the left, and the others to the right."""
        lines = [self.header, *self.rows]
        if markdown:
            lines.insert(1, ["---", *["---:"] * (len(self.header) - 1)])
            return "".join(f"| {' | '.join(line)} |\n" for line in lines)
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "".join("  ".join([line[0].ljust(first), *map(str.rjust, line[1:], widths)]) + "\n" for line in lines)


def target_table(targets: Iterable[Target]) -> Table:
    return Table(["What", "Measured", "Target", "Verdict"], [target.row() for target in targets])
