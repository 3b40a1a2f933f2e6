"""One evaluation of a module: its settings, its memory, and what it has noticed."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from compiler.ir.dtype import DType
from compiler.ir.expr import Buffer
from compiler.ir.module import Module
from compiler.ir.origin import Origin
from compiler.ir.stmt import Atomic
from compiler.ir.warps import WARP_SIZE
from compiler.reference.budget import Budget
from compiler.reference.memory import BufferMemory
from compiler.reference.nudges import Nudge


class ReadSite(NamedTuple):
    """A read in the user's text. The copies that unrolling makes of it are all one site."""

    name: str
    scope: str
    origin: Origin


@dataclass
class Evaluation:
    module: Module
    budget: Budget = field(default_factory=Budget)
    find_races: bool = False
    ignores_values: bool = False  # in the search for races: even work-items that store the same value race
    is_thorough: bool = False  # the search for races may take far more memory
    nudge: Nudge | None = None  # for the results of the functions that devices only approximate
    in_doubles: bool = False  # round floats only at casts
    sub_group_size: int = WARP_SIZE  # any would be right
    spoiled: Collection[ReadSite] = ()  # reads that find `garbage` in uninitialised memory, where others find 0
    garbage: float = 0.0

    memories: dict[Buffer, BufferMemory] = field(default_factory=dict)
    uninitialized: dict[ReadSite, str] = field(default_factory=dict)  # with the first such element that each read
    sizes_read: dict[str, set[int]] = field(default_factory=dict)  # the values that a graph read for each name
    unordered: set[Atomic] = field(default_factory=set)  # the updates whose outcome depends on who comes first

    def numpy_type(self, dtype: DType) -> np.dtype[Any]:
        return np.dtype("float64" if self.in_doubles and dtype.is_float else dtype.scalar.name)
