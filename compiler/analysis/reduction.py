"""Recognises a block as a reduction that can be split up and combined in another order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.equal import key, same
from compiler.ir.expr import Expr, Load, Var
from compiler.ir.node import Node
from compiler.ir.stmt import Block, If, Init, Let, Reducer, Store, Suite
from compiler.ir.visit import contains, find, map_children, substitute, used_vars, walk

_ASSOCIATIVE = (e.Add, e.Mul, e.Min, e.Max, e.And, e.Or, e.BitAnd, e.BitOr, e.BitXor)


@dataclass(frozen=True)
class Reduction:
    """Each iteration does `targets = reducer(targets, operands)`. The reducer's identities are the initial values."""

    targets: tuple[Load, ...]
    operands: tuple[Expr, ...]
    reducer: Reducer

    @property
    def starts_from_identity(self) -> bool:
        """Whether folding the initial values in more than once leaves the result as it is."""
        pairs = zip(self.reducer.results, self.reducer.identities, strict=True)
        return all(_repeats_harmlessly(result, start) for result, start in pairs)


def match_reduction(block: Block) -> Reduction | None:
    """A block with no `T.init` matches too, if its operators have identities; it adds to what the targets hold."""
    inits = [stmt for stmt in block.body if isinstance(stmt, Init)]
    updates = _updates(block.body, may_branch=bool(inits))
    if not updates:
        return None
    targets = tuple(build.load(store.buffer, store.indices, store.origin) for store in updates)
    reduced = {axis.var for axis in block.axes if axis.kind == "reduce"}
    if len({target.buffer for target in targets}) < len(targets) or used_vars(targets) & reduced:
        return None
    parts = [_split_update(store.value, target, targets) for store, target in zip(updates, targets, strict=True)]
    if None in parts:
        return None
    values, operands = zip(*filter(None, parts), strict=True)
    if any(load.buffer is target.buffer for load in find(operands, Load) for target in targets):
        return None
    left, right = (
        tuple(Var(f"{side}{slot}", dtype=each.dtype, origin=block.origin) for slot, each in enumerate(targets))
        for side in "xy"
    )
    names = {key(expr): var for expr, var in zip(operands + targets, right + left, strict=True)}

    def rename(node: Node, slot: int) -> Node:
        """Several targets may fold in one operand, as a minimum and a maximum do. Each has its own partial result."""
        if key(node) == key(operands[slot]):
            return right[slot]
        return names.get(key(node)) or map_children(node, lambda child: rename(child, slot))

    results: tuple[Expr, ...] = tuple(rename(value, slot) for slot, value in enumerate(values))  # type: ignore[misc]
    for result, *own in zip(results, left, right, strict=True):
        borrowed = used_vars(result) - {*own}  # as an argmax's index follows the comparison of its value
        leaders = [results[slot] for slot, var in enumerate(left) if var in borrowed]
        is_ambiguous = borrowed and len(names) < 2 * len(targets)  # it might mean either copy of an operand
        if is_ambiguous or not all(isinstance(leader, e.Select | e.Min | e.Max) for leader in leaders):
            return None
    starts = _initial_values(inits[0], targets) if inits else [_identity(result) for result in results]
    if contains(results, Load) or not used_vars(results) <= {*left, *right} or None in starts:
        return None
    return Reduction(targets, operands, Reducer(left, right, results, tuple(filter(None, starts))))


def _updates(body: Suite, *, may_branch: bool) -> list[Store]:
    """The stores with their lets written out, if each sees only the old state.

    With `may_branch`, the targets are known to exist, so a store under an `if` is one that may store the old value.
    """
    values: dict[Var, Expr] = {}
    stores: list[Store] = []
    for stmt in body:
        if any(load.buffer is done.buffer for done in stores for load in find(stmt, Load)):
            return []
        if isinstance(stmt, Let):
            values[stmt.var] = substitute(stmt.value, values)
        elif isinstance(stmt, Store) and stmt.value.dtype.lanes == 1:
            stores.append(substitute(stmt, values))
        elif (
            may_branch and isinstance(stmt, If) and not stmt.orelse and (inner := _updates(stmt.body, may_branch=True))
        ):
            for store in inner:
                old = build.load(store.buffer, store.indices, store.origin)
                stores.append(substitute(store.replace(value=build.select(stmt.condition, store.value, old)), values))
        elif not isinstance(stmt, Init):
            return []
    return stores


def _split_update(value: Expr, target: Load, targets: tuple[Load, ...]) -> tuple[Expr, Expr] | None:
    """The update in the form `target op operand`, and that operand."""
    if isinstance(value, e.Select):
        others = [side for side in (value.when_true, value.when_false) if not same(side, target)]
        if len(others) != 1:
            return None
        if any(load.buffer is each.buffer for load in find(value.condition, Load) for each in targets):
            return (value, others[0]) if _is_ordering(value.condition) else None
        return _split_masked_update(value, others[0], target, targets)
    operator = e.Add if isinstance(value, e.Sub) else type(value)
    if not issubclass(operator, _ASSOCIATIVE):
        return None
    terms = _chain(value, operator)
    others = [term for term in terms if not same(term, target)]
    if len(others) != len(terms) - 1:
        return None
    operand = reduce(lambda a, b: build.binary(operator, a, b), others)
    return build.binary(operator, target, operand), operand


def _split_masked_update(
    choice: e.Select, update: Expr, target: Load, targets: tuple[Load, ...]
) -> tuple[Expr, Expr] | None:
    """A step that is left out is one that folds in the identity."""
    step, operand = _split_update(update, target, targets) or (None, None)
    if not isinstance(step, e.Binary) or operand is None or (identity := _identity(step)) is None:
        return None
    sides = (operand, identity) if update is choice.when_true else (identity, operand)
    masked = build.select(choice.condition, *sides, guards=True)
    return step.replace(right=masked), masked


def _is_ordering(condition: Expr) -> bool:
    return any(isinstance(node, e.Less | e.LessEqual | e.Greater | e.GreaterEqual) for node in walk(condition))


def _chain(value: Expr, operator: type[e.Binary]) -> list[Expr]:
    if operator is e.Add and isinstance(value, e.Sub):
        return [*_chain(value.left, operator), e.Negate(value.right, dtype=value.dtype, origin=value.origin)]
    return _chain(value.left, operator) + _chain(value.right, operator) if isinstance(value, operator) else [value]


def _initial_values(init: Init, targets: tuple[Load, ...]) -> list[Expr | None]:
    stored = {(stmt.buffer, key(stmt.indices)): stmt.value for stmt in init.body if isinstance(stmt, Store)}
    if not len(stored) == len(init.body) == len(targets) or used_vars(tuple(stored.values())):
        return [None]
    found = [stored.get((target.buffer, key(target.indices))) for target in targets]
    return [None if value is None or contains(value, Load) else value for value in found]


def _identity(result: Expr) -> Expr | None:
    dtype = result.dtype
    lowest, highest = (-np.inf, np.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
    numbers = {
        e.Add: 0,
        e.Mul: 1,
        e.Min: highest,
        e.Max: lowest,
        e.And: 1,
        e.Or: 0,
        e.BitAnd: -1,
        e.BitOr: 0,
        e.BitXor: 0,
    }
    number = numbers.get(type(result)) if isinstance(result, e.Binary) else None
    return None if number is None else build.const(number, dtype, result.origin)


def _repeats_harmlessly(result: Expr, start: Expr) -> bool:
    identity = _identity(result)
    return not isinstance(result, e.Add | e.Mul | e.BitXor) or (identity is not None and same(start, identity))
