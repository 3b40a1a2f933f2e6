"""Finds the outputs that rounding alone can move further than the tolerance allows.

A device may sum in another order, fuse a multiplication with an addition, or be a few units off in `exp`. That is
harmless until terms cancel, or until a comparison decides between near-equal values. To see where it is not, the
program is evaluated again: in doubles, and on inputs nudged in their last bits. `compare.py` accepts what those runs
arrive at.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping

import numpy as np

from compiler.ir.expr import Binary, Call, Cast
from compiler.ir.graph import CallOperator, all_bindings, graph_functions, leaf_types
from compiler.ir.module import Module
from compiler.ir.visit import walk
from compiler.job.arrays import Array
from compiler.job.diagnostic import DiagnosticError
from compiler.reference.budget import Budget, Skipped
from compiler.reference.compare import TOLERANCES, distance, tolerance, typical_magnitude
from compiler.reference.evaluate import carry_out
from compiler.reference.run import Run

NUDGES = {"float16": 2.0**-9, "float32": 2.0**-17, "float64": 2.0**-44}  # relative
SECONDS = 1.5  # for all further evaluations, in processor time, so that a busy machine gives the same verdicts
MARGIN = 2  # times the furthest that any of them moved a float

_NUDGED_PER_SECOND = 10**7
_LARGEST_PROBED = 1 << 22  # elements of all outputs


def find_slack(
    module: Module, values: Mapping[str, Array], expected: Mapping[str, Array], seconds_each: float
) -> dict[str, Array]:
    """`Bundle.slack`. `seconds_each` is the processor time that one evaluation took."""
    precision = _coarsest_float(module)
    if precision is None:
        return {}
    is_small = sum(output.size for output in expected.values()) <= _LARGEST_PROBED
    others = list(_other_results(module, values, seconds_each)) if is_small else []
    slack = {}
    for key, wanted in expected.items():
        results = [other[key] for other in others]
        found = _allowance(wanted, results, precision) if wanted.dtype.kind == "f" else _alternatives(wanted, results)
        if found is not None:
            slack[key] = found
    return slack


def nudged(array: Array, pattern: int, direction: int) -> Array:
    """Each float moves by an amount that depends on its value alone, so that ties stay ties.

    Small round numbers stay put: arithmetic on them is exact, and they are what tests of rounding are made of.
    """
    if array.dtype.kind != "f":
        return array
    with np.errstate(all="ignore"):
        scrambled = array.view(f"u{array.itemsize}").astype(np.uint64) + np.uint64(pattern)
        for _ in range(2):
            scrambled = (scrambled ^ scrambled >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
        share = (scrambled >> np.uint64(48)) / 2.0**15 - 1  # between -1 and 1
        moved = (array * (1 + direction * NUDGES[array.dtype.name] * share)).astype(array.dtype)
        is_round = (np.abs(array) <= 1024) & (array * np.float64(16) % 1 == 0)
        return np.where(is_round | ~np.isfinite(moved), array, moved)


def _other_results(module: Module, values: Mapping[str, Array], seconds_each: float) -> Iterator[dict[str, Array]]:
    budget = Budget(SECONDS, clock=time.thread_time)
    seconds_to_nudge = sum(value.size for value in values.values()) / _NUDGED_PER_SECOND
    nudges = [(pattern, direction) for pattern in (1, 2) for direction in (1, -1)]
    for nudge in [None, *nudges] if any(module.loop_functions()) else nudges:
        if budget.spent() + seconds_each + (seconds_to_nudge if nudge else 0) > SECONDS:
            return
        inputs = {name: nudged(value, *nudge) for name, value in values.items()} if nudge else values
        try:
            yield carry_out(Run(module, budget, in_doubles=nudge is None), inputs)
        except (Skipped, DiagnosticError):  # on other numbers it may spin or fault, which excuses nothing
            continue


def _allowance(wanted: Array, results: list[Array], precision: str) -> Array | None:
    is_coarser = TOLERANCES[precision] > TOLERANCES[wanted.dtype.name]
    if not results and not is_coarser:
        return None
    magnitude = typical_magnitude(wanted)
    allowed = tolerance(wanted, magnitude, precision) if is_coarser else np.zeros(wanted.shape)
    for result in results:
        moved = distance(result, wanted)
        with np.errstate(over="ignore"):
            allowed = np.maximum(allowed, np.where(np.isfinite(moved), MARGIN * moved, 0))
    return np.asarray(allowed) if (allowed > tolerance(wanted, magnitude, wanted.dtype.name)).any() else None


def _alternatives(wanted: Array, results: list[Array]) -> Array | None:
    different = [result for result in results if not np.array_equal(result, wanted)]
    return np.stack(different) if different else None


def _coarsest_float(module: Module) -> str | None:
    """The narrowest float type that the program rounds to. Merely loading one rounds nothing."""
    nodes = (node for function in module.loop_functions() for node in walk(function.body))
    dtypes = {node.dtype.scalar for node in nodes if isinstance(node, Binary | Call | Cast)}
    for function in graph_functions(module):
        for binding in all_bindings(function):
            if isinstance(binding.value, CallOperator):
                dtypes.update(leaf.dtype for leaf in leaf_types(binding.var.type))
    return next((name for name in TOLERANCES if any(dtype.name == name for dtype in dtypes)), None)
