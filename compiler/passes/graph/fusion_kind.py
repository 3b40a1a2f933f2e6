"""Works out how well a loop function fuses from its loops alone, so one written by hand is as good as any other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from compiler.ir.equal import same
from compiler.ir.expr import Buffer, Expr, IntConst, Load, Var
from compiler.ir.module import CallingConvention, LoopFunction
from compiler.ir.stmt import Allocate, Block, CallLibrary, For, If, Init, Let, Store, Suite
from compiler.ir.visit import contains, find, statements, suites
from compiler.ops.operator import Fusion


def has_own_schedule(function: LoopFunction) -> bool:
    """Whether someone has said where or how it runs. Merging it with other loops would undo that."""
    if function.is_scheduled or function.is_host or function.target or function.convention != CallingConvention.DEFAULT:
        return True
    return any(
        (isinstance(stmt, For) and stmt.kind != "serial")
        or (isinstance(stmt, Allocate) and stmt.buffer.scope != "global")
        for stmt in statements(function.body)
    )


def why_opaque(function: LoopFunction) -> str:
    """What keeps it out of every group, to follow its name. Empty if nothing does."""
    if has_own_schedule(function):
        return "has its own schedule or target"
    if contains(function.body, CallLibrary):
        return "calls a library"
    if not all(
        isinstance(each, Allocate | Block | For | If | Init | Let | Store) for each in statements(function.body)
    ):
        return "holds more than plain loops, conditions and stores"
    stores = [store for store, _ in _stores(function.body)]
    for store in stores:
        if _plain_variables(store.indices) is None:
            return f"computes where it writes in `{store.buffer.name}`, as a scatter does"
        if any(load.buffer is store.buffer and not same(load.indices, store.indices) for load in find(store, Load)):
            return f"reads other elements of `{store.buffer.name}` while it writes them, as a scan does"
    return "" if stores else "stores nothing"


def fusion_kind(function: LoopFunction) -> Fusion:
    if why_opaque(function):
        return Fusion.OPAQUE
    kind = max(_store_kind(store, counters) for store, counters in _stores(function.body))
    if kind != Fusion.REDUCTION:
        return kind
    # A softmax is made of plain reductions, yet it goes through its input several times.
    passes: Counter[Buffer] = Counter()
    for stmt in function.body:
        passes.update({load.buffer for load in find(stmt, Load)} - {store.buffer for store in find(stmt, Store)})
    return Fusion.ANCHOR if max(passes.values(), default=0) > 1 else Fusion.REDUCTION


def _stores(suite: Suite, counters: Sequence[Var] = ()) -> Iterator[tuple[Store, Sequence[Var]]]:
    """Each store, with the variables that count through its iterations."""
    for stmt in suite:
        inner = counters
        if isinstance(stmt, Store):
            yield stmt, counters
        elif isinstance(stmt, For):
            inner = [*counters, stmt.var]
        elif isinstance(stmt, Block) and stmt.axes:
            inner = [axis.var for axis in stmt.axes if not isinstance(axis.value, IntConst)]
        for body in () if isinstance(stmt, Init) else suites(stmt):
            yield from _stores(body, inner)


def _plain_variables(indices: tuple[Expr, ...]) -> list[Expr] | None:
    """The variables of a subscript such as `[i, 0, j]`. None for one that computes, such as `[i + 1]`."""
    variables = [index for index in indices if not isinstance(index, IntConst)]
    is_plain = all(isinstance(index, Var) for index in variables) and len(set(variables)) == len(variables)
    return variables if is_plain else None


def _store_kind(store: Store, counters: Sequence[Var]) -> Fusion:
    written, loads = _plain_variables(store.indices) or [], find(store, Load)
    reads = [_plain_variables(load.indices) for load in loads if load.buffer is not store.buffer]
    if set(counters) - set(written):
        once = all(read is not None and set(read) >= set(counters) for read in reads)
        return Fusion.REDUCTION if once else Fusion.ANCHOR
    in_order = all(read == [index for index in written if index in (read or ())] for read in reads)
    return Fusion.ELEMENTWISE if in_order else Fusion.INJECTIVE
