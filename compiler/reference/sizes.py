"""Symbolic sizes as numbers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Expr, IntConst, Var
from compiler.ir.origin import NOWHERE
from compiler.ir.sizes import evaluate_size, solve_sizes


def recover_sizes(shapes: Iterable[tuple[Sequence[Expr], Sequence[int]]], known: Mapping[Var, int]) -> dict[Var, int]:
    """`known`, with what follows from pairs of (declared shape, actual shape). A flat shape may stand for any."""
    pairs: list[tuple[Expr, Expr]] = []
    for declared, actual in shapes:
        sizes = [math.prod(actual)] if len(declared) == 1 else actual
        if len(sizes) == len(declared):
            symbolic = ((size, n) for size, n in zip(declared, sizes, strict=True) if not isinstance(size, IntConst))
            pairs += [(size, build.const(n, INT64, NOWHERE)) for size, n in symbolic]
    values = dict(known)
    for var, solution in solve_sizes(pairs, known).items():
        if (value := evaluate_size(solution, values)) is not None:
            values[var] = value
    return values
