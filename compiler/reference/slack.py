"""Finds the outputs that rounding alone can move further than the tolerance allows.

A device may sum in another order, fuse a multiplication with an addition, or be a few units off in `exp`. That is
harmless until terms cancel, or until a comparison decides between near-equal values. To see where it is not, the
program is evaluated again: in doubles, with its inputs nudged in their last bits, and with the results of functions
such as `exp` nudged. `compare.py` accepts what those runs arrive at.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.common.number_types import is_float
from compiler.ir.expr import Binary, Call, Cast
from compiler.ir.graph import CallOperator, leaf_types, module_bindings
from compiler.ir.module import Module
from compiler.ir.stmt import Atomic
from compiler.ir.visit import find, walk
from compiler.reference.budget import Budget, Endless, Skipped
from compiler.reference.compare import TOLERANCES, disputed, distance, tolerance, typical_magnitude
from compiler.reference.evaluate import run_evaluation
from compiler.reference.nudges import APPROXIMATED, INPUT_NUDGES, RESULT_NUDGES, Nudge
from compiler.reference.run import Evaluation

MARGIN = 2  # times the furthest that any of them moved a float

_NUDGED_PER_SECOND = 10**7


@dataclass
class Slack:
    module: Module
    values: Mapping[str, Array]
    expected: Mapping[str, Array]
    seconds_each: float = 0.0  # that one evaluation takes
    by_output: dict[str, Array] = field(default_factory=dict)  # `Bundle.slack`
    owed: int = 0  # the evaluations that have not been made yet

    def widen_for(self, outputs: Mapping[str, Array], budget: Budget) -> None:
        """Evaluates until these outputs are excused, or are known to be wrong. Raises Skipped if it cannot."""
        while self.owed and disputed(outputs, self.expected, self.by_output):
            self.widen(budget)

    def widen_in_full(self) -> None:
        """As far as the time allows."""
        budget = Budget()
        with suppress(Skipped):
            while self.owed:
                self.widen(budget)

    def widen(self, budget: Budget) -> None:
        """Makes the next evaluation. Raises Skipped if there is no time for it."""
        nudge, inputs = _evaluations(self.module)[-self.owed], self.values
        if nudge and not nudge.is_for_results:
            budget.require(self.seconds_each + sum(value.size for value in inputs.values()) / _NUDGED_PER_SECOND)
            inputs = {name: nudge.of(value) for name, value in inputs.items()}
        budget.require(self.seconds_each)
        of_results = nudge if nudge and nudge.is_for_results else None
        with suppress(Endless, DiagnosticError):  # on other numbers it may spin or fault, which excuses nothing
            results = run_evaluation(
                Evaluation(self.module, budget, nudge=of_results, in_doubles=nudge is None), inputs
            )
            for key, wanted in self.expected.items():
                if results[key].shape == wanted.shape:  # which may depend on data
                    self._accept(key, wanted, results[key])
        self.owed -= 1

    def _accept(self, key: str, wanted: Array, result: Array) -> None:
        earlier = self.by_output.get(key)
        if not is_float(wanted.dtype):
            if not np.array_equal(result, wanted):
                self.by_output[key] = np.stack([*(() if earlier is None else earlier), result])
            return
        moved = distance(result, wanted)
        with np.errstate(over="ignore"):
            allowed = np.where(np.isfinite(moved), MARGIN * moved, 0)
        if (allowed > tolerance(wanted, typical_magnitude(wanted), wanted.dtype.name)).any():
            self.by_output[key] = np.asarray(allowed if earlier is None else np.maximum(allowed, earlier))


def find_slack(
    module: Module,
    values: Mapping[str, Array],
    expected: Mapping[str, Array],
    seconds_each: float,
    specified: str | None = None,
) -> Slack:
    """The evaluations are owed until an output is in dispute, and for most programs none ever is.

    `specified` is the float type beyond which the program's meaning is open, if there is one.
    """
    slack = Slack(module, values, expected, seconds_each)
    if not expected or (precision := _coarsest_float(module, specified)) is None:
        return slack
    for key, wanted in expected.items():
        if TOLERANCES[precision] > TOLERANCES.get(wanted.dtype.name, 1):
            slack.by_output[key] = tolerance(wanted, typical_magnitude(wanted), precision)
    slack.owed = len(_evaluations(module))
    return slack


def _coarsest_float(module: Module, specified: str | None) -> str | None:
    """The narrowest float type that the program rounds to. Merely loading one rounds nothing."""
    nodes = (node for function in module.loop_functions() for node in walk(function.body))
    dtypes = {node.dtype.scalar for node in nodes if isinstance(node, Binary | Call | Cast)}
    dtypes |= {each.value.dtype for function in module.loop_functions() for each in find(function.body, Atomic)}
    for binding in module_bindings(module):
        if isinstance(binding.value, CallOperator):
            dtypes.update(leaf.dtype for leaf in leaf_types(binding.var.type))
    names = {specified, *(dtype.name for dtype in dtypes)}
    return next((name for name in TOLERANCES if name in names), None)


def _evaluations(module: Module) -> list[Nudge | None]:
    """None is the one in doubles."""
    in_doubles = [None] if any(module.loop_functions()) else []
    return [*in_doubles, *INPUT_NUDGES, *(RESULT_NUDGES if _approximates(module) else [])]


def _approximates(module: Module) -> bool:
    nodes = (node for function in module.loop_functions() for node in walk(function.body))
    values = (binding.value for binding in module_bindings(module))
    names = {node.name for node in nodes if isinstance(node, Call)}
    return not APPROXIMATED.isdisjoint(names | {each.operator for each in values if isinstance(each, CallOperator)})
