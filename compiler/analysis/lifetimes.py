"""Whether a temporary buffer carries values from one iteration of a loop to another.

If it does not, each iteration can have its own copy: the buffer can be allocated inside the loop, and it does not keep
the loop from running in parallel.
"""

from __future__ import annotations

from collections.abc import Sequence

from compiler.analysis.accesses import Access
from compiler.analysis.dependence import carried_dependences
from compiler.analysis.polynomial import Atom, Polynomial
from compiler.ir.expr import Buffer, Expr, Load, Pointer, Var
from compiler.ir.stmt import For, Let, While
from compiler.ir.visit import contains, find, substitute, used_vars, variables_in


def is_private_to_iteration(buffer: Buffer, loop: For, accesses: Sequence[Access], within: For | None = None) -> bool:
    """For a buffer that the function allocates itself. `accesses` are all of the function's.

    For a buffer that work-items share, `within` is their outermost loop: a value may also pass between two of them.
    """
    own = [access for access in accesses if access.buffer is buffer]
    if not all(access.is_inside(loop) and not isinstance(access.node, Pointer) for access in own):
        return False
    return (
        _starts_by_overwriting(own, loop)
        or _repeats_first_iteration(own, loop)
        or not _carries_values(buffer, loop, accesses, within)
    )


def _carries_values(buffer: Buffer, loop: For, accesses: Sequence[Access], within: For | None) -> bool:
    """The other buffers matter only in that a subscript may be read from one that the loop writes."""
    others = {access.buffer for access in accesses} - {buffer}
    return any(carried_dependences(loop, accesses, within, ignored=others))


def _starts_by_overwriting(own: Sequence[Access], loop: For) -> bool:
    """A one-element buffer whose first use in the body is a plain store."""
    if not own or not own[0].writes or own[0].place.path[-2] is not loop:
        return False
    return all(
        index == own[0].subscripts[axis] and index.constant is not None
        for each in own
        for axis, index in enumerate(each.subscripts)
    )


def _repeats_first_iteration(own: Sequence[Access], loop: For) -> bool:
    """Whether every iteration makes the accesses of the first one, all shifted alike, or fewer of its reads.

    An iteration that read what an earlier one left would then have a twin read in the first iteration, of memory that
    nothing had written. A valid program has none.
    """
    inner = variables_in(loop) - {loop.var}
    unknown = {let.var for let in find(loop.body, Let)} | {loop.var}  # lets that `Access` could not see through

    def moves(atom: Atom) -> bool:
        return atom.has_load or not atom.vars.isdisjoint(unknown)

    def is_steady(expr: Expr) -> bool:
        return not contains(expr, Load) and used_vars(expr).isdisjoint(unknown)

    shifts = {tuple(index.split(moves)[0] for index in access.subscripts) for access in own}
    if len(shifts) != 1 or any(
        a.has_load or not a.vars.isdisjoint(inner) for s in next(iter(shifts)) for a in s.atoms()
    ):
        return False
    for access in own:
        around = access.place.path[access.place.path.index(loop) + 1 :]
        bounds = [
            access.place.resolve(bound) for each in around if isinstance(each, For) for bound in (each.start, each.stop)
        ]
        if any(isinstance(each, While) for each in around) or not all(map(is_steady, bounds)):
            return False
        for guard in access.place.guards:
            if not is_steady(guard) and not _is_harmless_guard(guard, access, own, loop, inner):
                return False
    return True


def _is_harmless_guard(guard: Expr, access: Access, own: Sequence[Access], loop: For, inner: frozenset[Var]) -> bool:
    """A guard that changes with the loop is harmless if it only trims the tail, as the guard of a split does."""
    facts = access.place.facts
    margins = facts.as_guards(guard)
    if (
        len(margins) != 1
        or contains(guard, Load)
        or not used_vars(guard).isdisjoint(let.var for let in find(loop, Let))
    ):
        return False
    if access.writes and not _updates_in_place(access, own):
        # An element that this skips is skipped in every iteration.
        rests: list[Polynomial] = [margins[0] + index * sign for index in access.subscripts for sign in (1, -1)]
        return any(rest.vars().isdisjoint({loop.var, *inner}) for rest in rests) or _skips_readers_too(guard, own)
    first = facts.as_guards(substitute(guard, {loop.var: access.place.resolve(loop.start)}))
    return facts.is_nonnegative(first[0] - margins[0])


def _updates_in_place(write: Access, own: Sequence[Access]) -> bool:
    return any(
        not read.writes and read.place.path[-1] is write.node and read.subscripts == write.subscripts for read in own
    )


def _skips_readers_too(guard: Expr, own: Sequence[Access]) -> bool:
    return all(access.place.facts.decide(guard) for access in own)
