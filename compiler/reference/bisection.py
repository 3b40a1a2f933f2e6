"""Finds the first pass that changed what a program computes, by evaluating its stages on the same inputs."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from compiler.ir.module import Module
from compiler.job.diagnostic import Diagnostic, DiagnosticError
from compiler.reference.budget import Budget, Skipped
from compiler.reference.compare import compare_output
from compiler.reference.evaluate import carry_out
from compiler.reference.expect import Expectation
from compiler.reference.run import Run

_SECONDS = 15.0  # for all stages together


def bisect(stages: Mapping[str, Module], expectation: Expectation) -> Diagnostic:
    """What was found. Its `pass_name` is the first wrong pass, if there is one.

    `stages` starts with the program as parsed, which is right by definition. The last is tried first. If that is wrong,
    the search halves the passes between a right stage and a wrong one until one is left.
    """
    if not expectation.expected:
        return _undecided("the reference has no outputs to compare with", "Mend what the other diagnostics name.")
    pairs = itertools.pairwise(stages.items())
    names = [next(iter(stages)), *(name for (_, before), (name, after) in pairs if after is not before)]
    right, wrong, complaint, budget = 0, len(names), "", Budget(_SECONDS)
    trying = wrong - 1
    while wrong - right > 1:
        try:
            found = _complaint(stages[names[trying]], expectation, budget)
        except Skipped as skipped:
            known = f" It lies after {names[right]}, and no later than {names[wrong]}." if complaint else ""
            return _undecided(f"at {names[trying]}, {skipped}", skipped.fix + known)
        right, wrong, complaint = (right, trying, found) if found else (trying, wrong, complaint)
        trying = (right + wrong) // 2
    if not complaint:
        return Diagnostic(
            code="bisection",
            severity="note",
            message="No pass is at fault: the last stage computes what the program does, on these inputs.",
            fix="If an output differs, run with `--check` to look for a race. If there is none, the cause is the code "
            "generator or the driver.",
        )
    return Diagnostic(
        code="bisection",
        severity="warning",
        message=f"The first wrong pass is {names[wrong]}. Its input computes the right outputs. After it: {complaint}",
        fix="A pass may assume that work-items do not race, so run with `--check`. If that finds nothing, the pass has "
        "a bug: please report it.",
        pass_name=names[wrong],
    )


def _complaint(stage: Module, expectation: Expectation, budget: Budget) -> str:
    """Empty if the stage is right."""
    try:
        outputs = carry_out(Run(stage, budget), expectation.inputs)
    except DiagnosticError as error:
        return error.diagnostic.message
    for key, expected in expectation.expected.items():
        # A pass that drops the last store to a buffer makes an input of it.
        output = outputs.get(key, expectation.values.get(key))
        if output is None:
            return f"Output `{key}` is missing."
        if complaint := compare_output(key, output, expected, expectation.slack.get(key))[1]:
            return complaint
    return ""


def _undecided(reason: str, fix: str) -> Diagnostic:
    message = f"The first wrong pass could not be looked for to the end: {reason}."
    return Diagnostic(code="bisection", severity="warning", message=message, fix=fix)
