"""Finds out whether a read of uninitialised memory matters.

Many do not: a padded tile is read whole, and what is computed from the padding is never stored. So the program is
evaluated again with garbage in those places, and only a read that changes an output is held against it.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic, DiagnosticError, Severity
from compiler.ir.origin import diagnostic_at
from compiler.reference.evaluate import run_evaluation
from compiler.reference.run import Evaluation, ReadSite

# NaN spreads through all arithmetic. The others win comparisons, which NaN does not; as integers they are odd.
_GARBAGE = (math.nan, 30_001.0, -30_001.0)


class UninitializedSource(NamedTuple):
    site: ReadSite
    element: str
    outputs: list[str]

    def diagnostic(self, severity: Severity) -> Diagnostic:
        outputs = ", ".join(f"`{key}`" for key in self.outputs)
        message = (
            f"This reads uninitialised memory: {self.element}. Nothing has written that element, "
            f"so it may hold anything, and {outputs} depend{'s' * (len(self.outputs) == 1)} on it."
        )
        fix = f"Store to every element of `{self.site.name}` before it is read. For a reduction, add `with T.init():`."
        if self.site.scope == "shared":
            fix = (
                f"Have the work-group fill every element of `{self.site.name}` that it reads, or guard the read. "
                "Each group of each kernel starts with new shared memory."
            )
        return diagnostic_at(self.site.origin, "uninitialized-read", message, fix, severity=severity)


def find_dependence(
    run: Evaluation, values: Mapping[str, Array], outputs: Mapping[str, Array], sites: Collection[ReadSite]
) -> UninitializedSource | None:
    """The first of the sites that the outputs of a finished run depend on, with all outputs that any of them spoils."""
    spoiled = _affected_outputs(run, values, outputs, sites) if sites else []
    if not spoiled:
        return None
    first, *others = sites
    guilty = (site for site in sites if _affected_outputs(run, values, outputs, [site]))
    site = next(guilty, first) if others else first
    return UninitializedSource(site, run.uninitialized[site], spoiled)


def _affected_outputs(
    run: Evaluation, values: Mapping[str, Array], outputs: Mapping[str, Array], sites: Collection[ReadSite]
) -> list[str]:
    spoiled: set[str] = set()
    for garbage in _GARBAGE:
        try:
            again = run_evaluation(Evaluation(run.module, run.budget, spoiled=sites, garbage=garbage), values)
        except DiagnosticError:  # the garbage was an index or a divisor
            return list(outputs)
        spoiled.update(key for key in outputs if not np.array_equal(outputs[key], again[key], equal_nan=True))
        if len(spoiled) == len(outputs):
            break
    return [key for key in outputs if key in spoiled]
