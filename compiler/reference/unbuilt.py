"""The verdict on a script that applies passes and builds nothing. The reference evaluates what the passes left."""

from __future__ import annotations

from compiler.common.arrays import Array
from compiler.ir.module import Module
from compiler.reference.budget import Budget, Skipped
from compiler.reference.compare import judge
from compiler.reference.evaluate import carry_out
from compiler.reference.expect import Expectation
from compiler.reference.run import Evaluation
from compiler.results.report import Check, Report


def judge_unbuilt(last: Module, expectation: Expectation, report: Report) -> tuple[Report, dict[str, Array]]:
    budget = Budget()
    try:
        # A pass that drops the last store to a buffer makes an input of it.
        unwritten = {key: expectation.inputs[key] for key in expectation.expected if key in expectation.inputs}
        outputs = unwritten | carry_out(Evaluation(last, budget), expectation.inputs)
        expectation.slack.widen_for(outputs, budget)
    except Skipped as skipped:
        check = Check(reason=f"The module after the script's passes was not judged: {skipped}.")
        return report.judged(check, [], []), {}
    verdict = judge(outputs, expectation.expected, expectation.slack.by_output, expectation.unchecked_reason)
    return report.judged(*verdict), outputs
