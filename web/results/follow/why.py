"""Why a pass changed a line: the rewrite rule, the schedule primitive or the decision behind it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from compiler.common.lines import match_lines
from compiler.results.trace import Listing, ScheduleStep, Trace, TracedStage
from web.results.follow.notes import LineNote, Reason

MOST_REMARKS = 3  # for one line


def explain_added(trace: Trace, stage: TracedStage, listing: Listing, notes: Sequence[LineNote]) -> list[LineNote]:
    """`notes`, with reasons for those lines of `listing` that turn out to be new."""
    laws = {rule.name: Reason(rule.name, rule.law) for rule in stage.rules}
    steps = _blame(trace, [step for step in stage.steps if step.function == listing.function], listing)
    explained = []
    for line, note in enumerate(notes):
        reasons = [laws[name] for name in listing.rules.get(line, ()) if name in laws] or steps.get(line)
        explained.append(replace(note, reasons=tuple(reasons or _remarks(stage, note))))
    return explained


def explain_removed(stage: TracedStage, listing: Listing, notes: Sequence[LineNote]) -> list[LineNote]:
    """A line that is gone bears no rule's name, so it gets the rules that fired on its kind of statement there."""
    explained = []
    for text, note in zip(listing.text.split("\n"), notes, strict=False):
        keyword = text.lstrip().partition(" ")[0]
        rules = [rule for rule in stage.rules if keyword in rule.keywords and set(rule.lines) & set(note.origin)]
        reasons = [Reason(rule.name, rule.law) for rule in rules]
        if len(reasons) > 1:
            reasons = [Reason("", f"One of {', '.join(f'`{rule.name}`' for rule in rules)}.")]
        explained.append(replace(note, reasons=tuple(reasons or _remarks(stage, note))))
    return explained


def _remarks(stage: TracedStage, note: LineNote) -> list[Reason]:
    places = zip(stage.remarks, stage.remark_places, strict=False)
    own = [text for text, place in places if not place.declined and not set(place.origin).isdisjoint(note.origin)]
    return [Reason("", text) for text in own[:MOST_REMARKS]]


def _blame(trace: Trace, steps: Sequence[ScheduleStep], listing: Listing) -> dict[int, list[Reason]]:
    """For each line of `listing`, the last primitive that wrote it. Moving a line in or out is not writing it."""
    if not steps:
        return {}
    lines = _stripped(trace.listings[steps[0].before])
    authors: list[ScheduleStep | None] = [None] * len(lines)
    for step, after in [*((step, trace.listings[step.after]) for step in steps), (None, listing)]:
        new_lines = _stripped(after)
        new_authors = [step] * len(new_lines)
        for old, new, size in match_lines(lines, new_lines).get_matching_blocks():
            new_authors[new : new + size] = authors[old : old + size]
        lines, authors = new_lines, new_authors
    return {line: [_as_reason(step)] for line, step in enumerate(authors) if step}


def _stripped(listing: Listing) -> list[str]:
    return [line.strip() for line in listing.text.split("\n")]


def _as_reason(step: ScheduleStep) -> Reason:
    place = f"Line {step.line} of the schedule" if step.line else "The schedule"
    return Reason(step.primitive and f"sch.{step.primitive}", f"{place} last wrote it with `{step.call}`.")
