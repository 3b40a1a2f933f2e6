"""Gives the entry's symbolic sizes their values: from the given inputs, from `--dim`, or else a small default."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.ir.expr import Expr, IntConst, Var
from compiler.ir.graph import variables_in
from compiler.ir.origin import diagnostic_at, fault, require_within
from compiler.ir.sizes import evaluate_size
from compiler.ir.visit import find, used_vars
from compiler.reference.entry import EntryParameter
from compiler.reference.sizes import recover_sizes

_MAX_RANK = 64
DEFAULT_SIZES = (8, 16, 32, 64, 4, 2, 1)  # the first that suits the shapes is taken
_LARGEST_TRIED = 256  # for a size that has to meet a condition

_Fact = tuple[EntryParameter, Sequence[Expr], Sequence[int]]  # sizes as declared, and as given


def bind_sizes(
    params: Sequence[EntryParameter],
    given: Mapping[str, Array],
    dims: Mapping[str, int],
    conditions: Callable[[], Sequence[Expr]] = list,
) -> tuple[dict[Var, int], list[Diagnostic]]:
    """The given arrays have the right ranks. Sizes that nothing fixes are chosen to meet the `conditions`."""
    facts: list[_Fact] = [
        (param, (param.number,), (int(given[param.name]),))
        if param.number
        else (param, param.shape, given[param.name].shape)
        for param in params
        if param.name in given
    ]
    in_shapes = list(dict.fromkeys(var for param in params for var in find(param.shape, Var)))
    in_scalars = [var for param in params if param.number for var in find(param.number, Var)]
    chosen = _chosen([*in_shapes, *in_scalars], dims)
    sizes, notes = _with_facts(facts, chosen), []
    sizes = {var: 0 for param in params if param.is_room for var in find(param.shape, Var)} | sizes
    fixed, free = sizes, []
    for var in in_shapes:
        if var not in sizes:
            trials = [_with_facts(facts, sizes | {var: default}) for default in DEFAULT_SIZES]
            sizes = next((trial for trial in trials if _suits(params, facts, trial)), trials[0])
            free.append(var)
    if free:
        sizes = _meeting(conditions(), params, facts, fixed | {var: sizes[var] for var in free}, free)
    for var in free:
        message = f"Nothing fixes the size `{var.name}`, so it is {sizes[var]} in this run."
        fix = f"Choose it with `--dim {var.name}=32`, or give inputs."
        notes.append(diagnostic_at(var.origin, "default-size", message, fix, severity="note"))
    for fact in facts:
        if not _agrees(fact, sizes):
            raise _contradiction(fact, facts, sizes, chosen)
    for var, size in sizes.items():
        if not var.dtype.holds(size):
            message = f"`{var.name}` would be {size:,}, which its type, {var.dtype}, cannot hold."
            raise fault(var.origin, "shape-mismatch", message, "Use a smaller size, or declare it as `T.int64()`.")
    return sizes, notes


def _meeting(
    conditions: Sequence[Expr],
    params: Sequence[EntryParameter],
    facts: Sequence[_Fact],
    chosen: Mapping[Var, int],
    free: Sequence[Var],
) -> dict[Var, int]:
    """The sizes, with one free size changed if that is enough to meet all the conditions."""

    def unmet(sizes: Mapping[Var, int]) -> Iterator[Expr]:
        return (condition for condition in conditions if evaluate_size(condition, sizes) == 0)

    sizes = _with_facts(facts, chosen)
    first = next(unmet(sizes), None)
    blamed = [var for var in free if first is not None and var in used_vars(first)]
    numbers = (*DEFAULT_SIZES, *range(3, _LARGEST_TRIED + 1))
    trials = (_with_facts(facts, {**chosen, var: number}) for number in numbers for var in blamed)
    return next((trial for trial in trials if next(unmet(trial), None) is None and _suits(params, facts, trial)), sizes)


def shapes_of(params: Sequence[EntryParameter], sizes: Mapping[Var, int]) -> dict[str, tuple[int, ...]]:
    """Every parameter's shape, once it is known that all of them fit in memory."""
    shapes = {}
    for param in params:
        if len(param.shape) > _MAX_RANK:
            message = f"`{param.name}` has rank {len(param.shape)}, over NumPy's limit of {_MAX_RANK}."
            raise fault(param.origin, "limit-exceeded", message, "Merge some axes.")
        shape = tuple(evaluate_size(size, sizes) for size in param.shape)
        shapes[param.name] = tuple(size for size in shape if size is not None and size >= 0)
        if shapes[param.name] != shape:
            values = ", ".join(f"`{var.name}` = {sizes[var]}" for var in variables_in(param.shape) if var in sizes)
            message = f"`{param.name}` has no valid shape{' with ' * bool(values)}{values}: it comes to {_text(shape)}."
            raise fault(param.origin, "shape-mismatch", message, "Choose other sizes with `--dim`.")
    # NumPy refuses absurd sizes even beside a 0, so an empty axis counts as 1.
    each = {param: math.prod(max(size, 1) for size in shapes[param.name]) * param.dtype.bytes for param in params}
    if each:
        largest = max(each, key=lambda param: each[param])
        require_within(largest.origin, "tensor_mb", "The inputs and outputs take", sum(each.values()))
    return shapes


def _chosen(variables: Sequence[Var], dims: Mapping[str, int]) -> dict[Var, int]:
    names = dict.fromkeys(var.name for var in variables)
    settable = ", ".join(f"`{name}`" for name in names)
    for name in dims:
        if name not in names:
            raise DiagnosticError.saying(
                "undefined-name",
                f"`--dim {name}` names no symbolic size of the entry function.",
                f"`--dim` can set {settable}." if names else "It has none: drop `--dim`.",
                fix_options={"dim": _corrected(dims, list(names))},
            )
    return {var: dims[var.name] for var in variables if var.name in dims}


def _corrected(dims: Mapping[str, int], names: Sequence[str]) -> dict[str, int]:
    """A mistyped size gets the name that it is closest to, and any other unknown one is dropped."""
    known = {name: size for name, size in dims.items() if name in names}
    for name in (name for name in dims if name not in names):
        for meant in difflib.get_close_matches(name, [each for each in names if each not in known], n=1):
            known[meant] = dims[name]
    return known


def _with_facts(facts: Sequence[_Fact], known: Mapping[Var, int]) -> dict[Var, int]:
    return recover_sizes([(declared, actual) for _, declared, actual in facts], known)


def _agrees(fact: _Fact, sizes: Mapping[Var, int]) -> bool:
    _, declared, actual = fact
    return all(evaluate_size(size, sizes) in (got, None) for size, got in zip(declared, actual, strict=True))


def _suits(params: Sequence[EntryParameter], facts: Sequence[_Fact], sizes: Mapping[Var, int]) -> bool:
    symbolic = (
        evaluate_size(size, sizes)
        for param in params
        for size in param.shape
        if not (isinstance(size, IntConst) or param.is_room)
    )
    return all(size is None or size > 0 for size in symbolic) and all(_agrees(fact, sizes) for fact in facts)


def _contradiction(
    fact: _Fact, facts: Sequence[_Fact], sizes: Mapping[Var, int], chosen: Mapping[Var, int]
) -> DiagnosticError:
    param, declared, actual = fact
    wanted = [evaluate_size(size, sizes) for size in declared]
    reasons = []
    for var in variables_in(declared):
        naming = (other for other, its, _ in facts if var in its)
        source = "--dim" if var in chosen else next(naming, param).name
        reasons.append(f"`{var.name}` is {sizes.get(var, 'unknown')} (from `{source}`)")
    found, needed = (f"is {actual[0]}", wanted[0]) if param.number else (f"has shape {_text(actual)}", _text(wanted))
    since = f", since {' and '.join(reasons)}" if reasons else ""
    message = f"The input `{param.name}` {found}, but the program needs {needed}{since}."
    fix = "Make the inputs and `--dim` agree on each size." if reasons else f"Give an array of shape {needed}."
    return fault(param.origin, "shape-mismatch", message, fix)


def _text(shape: Sequence[int | None]) -> str:
    return str(tuple(shape)).replace("None", "?")
