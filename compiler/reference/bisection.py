"""Finds the first pass that changed what a program computes, by evaluating its stages on the same inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.ir.module import Module
from compiler.reference.budget import Budget, Skipped, unreadable
from compiler.reference.compare import compare_output
from compiler.reference.evaluate import run_evaluation
from compiler.reference.expect import Expectation
from compiler.reference.run import Evaluation

SECONDS = 15.0  # for all stages together


class NamedStage(Protocol):
    @property
    def name(self) -> str:
        """Of the pass that made it, which may run more than once."""

    @property
    def module(self) -> Module | None:
        """None if the reference cannot read it."""


class Bisection(NamedTuple):
    finding: Diagnostic  # its `pass_name` is the first wrong pass, if there is one
    is_right: dict[int, bool]  # of each stage that was judged, by its position


def bisect(stages: Sequence[NamedStage], expectation: Expectation, *, to_the_end: bool = True) -> Bisection:
    """`stages` starts with the program as parsed, which is right by definition.

    A later pass can undo an earlier one's mistake, so every stage that changed is judged, or without `to_the_end`,
    every one up to the first that is wrong. Halving comes first, so that there is an answer if time runs out.
    """
    if not expectation.expected:
        finding = _undecided("the reference has no outputs to compare with", "Mend what the other diagnostics name.")
        return Bisection(finding, {})
    search = _Bisection(stages, expectation)
    search.halve()
    for number in range(1, len(search.changed)):
        if not search.is_right(number) and number in search.complaints and not to_the_end:
            break
    judged = {search.changed[number]: not complaint for number, complaint in search.complaints.items() if number}
    return Bisection(search.finding(), judged)


class _Bisection:
    """It numbers only the stages that a pass changed."""

    def __init__(self, stages: Sequence[NamedStage], expectation: Expectation) -> None:
        self.changed = [at for at, stage in enumerate(stages) if not at or _may_differ(stages[at - 1], stage)]
        self.stages = [stages[at] for at in self.changed]
        self.expectation, self.budget = expectation, Budget(SECONDS)
        self.complaints = {0: ""}  # empty for a stage that is right
        self.skipped: dict[int, Skipped] = {}

    def halve(self) -> None:
        right, wrong = 0, len(self.stages)
        trying = wrong - 1
        while wrong - right > 1 and not self.skipped:
            right, wrong = (trying, wrong) if self.is_right(trying) else (right, trying)
            trying = (right + wrong) // 2

    def is_right(self, number: int) -> bool:
        """False also for a stage that cannot be judged."""
        if number not in self.complaints and number not in self.skipped:
            try:
                self.budget.require(self.expectation.slack.seconds_each)
                self.complaints[number] = self._complaint(self.stages[number].module)
            except Skipped as skipped:
                self.skipped[number] = skipped
        return self.complaints.get(number) == ""

    def _complaint(self, stage: Module | None) -> str:
        expectation = self.expectation
        if stage is None:
            raise unreadable()
        try:
            # A pass that drops the last store to a buffer makes an input of it.
            outputs = expectation.values | run_evaluation(Evaluation(stage, self.budget), expectation.inputs)
        except DiagnosticError as error:
            return error.diagnostic.message
        expectation.slack.widen_for(outputs, self.budget)
        for key, expected in expectation.expected.items():
            if key not in outputs:
                return f"Output `{key}` is missing."
            if complaint := compare_output(key, outputs[key], expected, expectation.slack.by_output.get(key))[1]:
                return complaint
        return ""

    def finding(self) -> Diagnostic:
        names = [stage.name for stage in self.stages]
        wrong = min((number for number, complaint in self.complaints.items() if complaint), default=len(names))
        right = max(number for number in self.complaints if number < wrong)
        if wrong - right > 1:
            skipped = self.skipped[wrong - 1]
            known = f" It lies after {names[right]}, and no later than {names[wrong]}." if names[wrong:] else ""
            return _undecided(f"at {names[wrong - 1]}, {skipped}", skipped.fix + known)
        unjudged = [number for number in self.skipped if number < wrong]
        doubt = ""
        if unjudged:
            doubt = (
                f" {len(unjudged)} of the stages before it could not be judged, since {self.skipped[min(unjudged)]}, "
                "so a change there that a later pass undoes would be missed."
            )
        if wrong == len(names):
            which = "the last stage computes" if unjudged else "every stage computes"
            return Diagnostic(
                code="bisection",
                severity="note",
                message=f"No pass is at fault: {which} what the program does, on these inputs.{doubt}",
                fix="If an output differs and there is no race, the cause is the code generator or the driver.",
            )
        undoing = min((number for number in self.complaints if number > wrong and self.is_right(number)), default=0)
        undone = f" The outputs are right again after {names[undoing]}." if undoing else ""
        return Diagnostic(
            code="bisection",
            severity="warning",
            message=f"The first wrong pass is {names[wrong]}. Its input computes the right outputs. "
            f"After it: {self.complaints[wrong]}{undone}{doubt}",
            fix="A pass may assume that work-items do not race. If no race is reported, the pass has a bug: "
            "please report it.",
            pass_name=names[wrong],
        )


def _may_differ(before: NamedStage, after: NamedStage) -> bool:
    return after.module is None or after.module is not before.module


def _undecided(reason: str, fix: str) -> Diagnostic:
    message = f"The first wrong pass could not be looked for to the end: {reason}."
    return Diagnostic(code="bisection", severity="warning", message=message, fix=fix)
