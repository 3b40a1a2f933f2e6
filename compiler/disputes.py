"""Before an output is called wrong, makes the search for what rounding alone can do to it.

That takes up to seven more evaluations, and few outputs need it. So a bundle carries its program's text, and the
evaluations are made where it ran, if an element is in dispute.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic
from compiler.common.limits import or_raise
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.module import Module
from compiler.ir.printer.module import print_mark, print_module
from compiler.reference.budget import Budget, Skipped
from compiler.reference.compare import Judgement, disputed, judge
from compiler.reference.constants import unprinted_constants
from compiler.reference.entry import entry_parameters
from compiler.reference.expect import Expectation
from compiler.reference.slack import Slack
from compiler.results.bundle import Bundle, Original


def with_original(bundle: Bundle, source: Module, expectation: Expectation) -> Bundle:
    """The bundle with what `settle` needs, if evaluations are still owed. No array is held twice."""
    if not expectation.slack.owed:
        return bundle
    arrays = expectation.inputs | unprinted_constants(source)
    original = Original(
        text=print_mark(source, "Parse") + print_module(source),
        inputs=list(expectation.inputs),
        shapes={name: array.shape for name, array in arrays.items()},
        owed=expectation.slack.owed,
    )
    own = {name: array for name, array in arrays.items() if not np.may_share_memory(array, bundle.values.get(name, ()))}
    return replace(bundle, program=bundle.program.replace(original=original), original_values=own)


def settle(outputs: Mapping[str, Array], bundle: Bundle, seconds: float, seconds_each: float = 0.0) -> Judgement:
    """`judge`, after the evaluations that are owed. An output that is in dispute when time runs out is not judged."""
    slack = _slack_of(bundle, seconds_each)
    try:
        slack.widen_for(outputs, Budget(seconds))
    except Skipped as skipped:
        return _undecided(outputs, slack, skipped)
    return judge(outputs, bundle.expected, slack.by_output, bundle.program.unchecked_reason)


def with_whole_slack(bundle: Bundle) -> Bundle:
    """For outputs that will be judged where the reference cannot be asked."""
    if bundle.program.original is None:
        return bundle
    (slack := _slack_of(bundle)).widen_in_full()
    return replace(bundle, slack=slack.by_output)


def _slack_of(bundle: Bundle, seconds_each: float = 0.0) -> Slack:
    original = bundle.program.original
    assert original is not None
    arrays = {
        name: (bundle.values | bundle.original_values)[name].reshape(shape) for name, shape in original.shapes.items()
    }
    source = parse_module(original.text)
    source = source.replace(constants={**source.constants, **{name: arrays[name] for name in source.blanks}}, blanks={})
    values = {param.name: arrays[name] for param, name in zip(entry_parameters(source), original.inputs, strict=True)}
    return Slack(source, values, bundle.expected, seconds_each, dict(bundle.slack), original.owed)


def _undecided(outputs: Mapping[str, Array], slack: Slack, skipped: Skipped) -> Judgement:
    complaints = disputed(outputs, slack.expected, slack.by_output)
    reason = f"{next(iter(complaints.values()))} Whether rounding explains that is not known, since {skipped}."
    undisputed = {key: array for key, array in slack.expected.items() if key not in complaints}
    check, summaries, diagnostics = judge(outputs, undisputed, slack.by_output, reason)
    fix = or_raise("run_seconds", "Check the program on smaller shapes")
    warning = Diagnostic(code="check-skipped", severity="warning", message=reason, fix=fix)
    return check, summaries, [*diagnostics, warning]
