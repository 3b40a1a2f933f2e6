"""Runs the steps of a reduction such as `S[i] = S[i] + A[i, k]` at once, yet rounds as if they ran in order.

The terms do not depend on the total, so they are computed as lanes. NumPy's `ufunc.at` then folds them in one by one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compiler.ir.equal import same
from compiler.ir.expr import Add, BitAnd, BitOr, BitXor, Buffer, Expr, Load, Max, Min, Mul, Sub
from compiler.ir.stmt import Block, If, Init, Let, Store
from compiler.ir.visit import statements, walk
from compiler.reference.expressions import Evaluator
from compiler.reference.lanes import LaneAxis, Mask, Value, active, varies
from compiler.reference.memory import BufferMemory, Region
from compiler.reference.outline import Outline

_UFUNCS: dict[type, np.ufunc] = {
    Add: np.add,
    Sub: np.subtract,
    Mul: np.multiply,
    Min: np.minimum,
    Max: np.maximum,
    BitAnd: np.bitwise_and,
    BitOr: np.bitwise_or,
    BitXor: np.bitwise_xor,
}


class Update(NamedTuple):
    combine: np.ufunc
    total: Load
    term: Expr


class CannotFold(Exception):
    """These steps must run one at a time after all. Nothing has been stored yet."""


def as_update(store: Store) -> Update | None:
    """The parts of `total = total op term`."""
    value = store.value
    if not isinstance(value, Add | Sub | Mul | Min | Max | BitAnd | BitOr | BitXor) or value.dtype.kind == "bool":
        return None
    orders = [(value.left, value.right)] + ([] if isinstance(value, Sub) else [(value.right, value.left)])
    for total, term in orders:
        if isinstance(total, Load) and total.buffer is store.buffer and same(total.indices, store.indices):
            return Update(_UFUNCS[type(value)], total, term)
    return None


def find_updates(outline: Outline, regions: Mapping[Buffer, Region]) -> dict[Store, Update] | None:
    """The updates, if the body, apart from an Init, does nothing else, and nothing else reads their totals."""
    inner = outline.statements[1:]
    if not all(isinstance(stmt, Let | If | Block | Init | Store) for stmt in inner):
        return None
    initializing = {node for stmt in inner if isinstance(stmt, Init) for node in walk(stmt)}
    updates: dict[Store, Update] = {}
    combiners: dict[Buffer, np.ufunc] = {}
    for store in statements(outline.stmt):
        if isinstance(store, Store) and store not in initializing:
            root = regions[store.buffer].root
            if (update := as_update(store)) is None:
                return None
            # Two updates of one buffer would be folded one after the other, which only integers do not notice.
            if root in combiners and (combiners[root] is not update.combine or root.dtype.is_float):
                return None
            updates[store], combiners[root] = update, update.combine
    reads = [use for use in outline.uses if isinstance(use, Load) and regions[use.buffer].root in combiners]
    return updates if len(reads) == len(updates) else None


class Fold:
    """Collects the updates of the steps that lie along `steps`, to apply them when all is known to be well."""

    def __init__(self, updates: Mapping[Store, Update], steps: Sequence[LaneAxis]) -> None:
        self._updates = updates
        self._steps = steps
        self._pending: list[tuple[np.ufunc, BufferMemory, Value, Value, Value, Mask]] = []

    def collect(self, store: Store, evaluator: Evaluator, mask: Mask) -> None:
        combine, total, term = self._updates[store]
        region, _, offset = evaluator.locate(store, mask)
        before, terms = evaluator.value(total, mask), evaluator.value(term, mask)
        self._pending.append((combine, evaluator.run.memories[region.root], offset, before, terms, mask))

    def apply(self) -> None:
        for _, memory, offset, before, _, mask in self._pending:
            if memory.written is not None:
                memory.write(offset, before, mask)  # an uninitialised total keeps whatever reading it gave
        steps = [axis.indices() for axis in self._steps]
        for combine, memory, offset, _, terms, mask in self._pending:
            slots = memory.slots(offset, memory.owner)
            if mask is not None:  # work-items that repeat one another's update in lockstep count once
                idle = [at for at in range(mask.ndim) if not any(varies(each, at) for each in (slots, terms, *steps))]
                mask = np.any(mask, axis=tuple(-1 - at for at in idle), keepdims=True)
            slots, terms, *_ = active(mask, slots, terms, *steps)
            combine.at(memory.data, slots, terms)
