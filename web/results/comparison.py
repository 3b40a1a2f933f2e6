"""Two jobs or links side by side, or two stages of one: the page, and the same as JSON."""

from __future__ import annotations

import difflib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flask import Blueprint, abort, render_template, request

from compiler.common.diagnostic import DiagnosticError
from compiler.results.differences import SOURCES, Difference, Evidence, differences
from web.results import folding, outline
from web.results.diff.module import FunctionDiff, Key, stage_parts, with_removed
from web.results.sections import Section, sections
from web.server.jobs import jobs

blueprint = Blueprint("comparison", __name__)


@dataclass
class ComparedResult:
    """A finished job or a link. Its *texts* are the stage after each pass, and then the generated sources."""

    id: str
    evidence: Evidence

    @classmethod
    def named(cls, name: str) -> ComparedResult:
        """Of a link's URL only the id is used. Nothing is ever fetched."""
        job_id = name.strip().partition("#")[0].rstrip("/").rpartition("/")[2]
        job = jobs.view(job_id)
        if job.state != "done" or job.report is None:
            abort(409, "The job has not finished yet.")
        return cls(job_id, Evidence(job.report, jobs.trace(job_id), jobs.outputs(job_id)))

    @cached_property
    def texts(self) -> dict[str, dict[Key, str]]:
        """Each is cut into its functions."""
        report, trace, _ = self.evidence
        texts = {
            entry.key: {key: trace.listings[index].text for key, index in stage_parts(trace, entry.number).items()}
            for trace in filter(None, [trace])
            for entry in outline.entries(report)[: len(trace.stages)]
        }
        return texts | {name: _cut(sections(trace, report, name)) for name in SOURCES if getattr(report.sources, name)}

    def text(self, name: str) -> str:
        return "".join(self.texts.get(name, {}).values())


@dataclass
class Comparison:
    left: ComparedResult
    right: ComparedResult
    left_text: str = ""
    right_text: str = ""

    @classmethod
    def requested(cls) -> Comparison:
        self = cls(*_requested_sides())
        first = next((name for name, differs in self.verdicts.items() if differs), next(iter(self.verdicts), ""))
        self.left_text = request.args.get("left_text") or first
        self.right_text = request.args.get("right_text") or self.left_text
        for name in {self.left_text, self.right_text} - {*self.verdicts, ""}:
            abort(404, f"Neither side has a pass or a source called `{name}`.")
        return self

    @cached_property
    def verdicts(self) -> dict[str, bool]:
        """Whether the two sides differ in each text that either has."""
        names = with_removed(list(self.left.texts), list(self.right.texts))
        return {name: self.left.text(name) != self.right.text(name) for name in names}

    def functions(self) -> list[FunctionDiff]:
        old, new = self.left.texts.get(self.left_text, {}), self.right.texts.get(self.right_text, {})
        keys = with_removed(list(old), list(new))
        return [FunctionDiff(key[0], at, old.get(key, ""), new.get(key, "")) for at, key in enumerate(keys)]

    def language(self) -> str:
        return self.right_text if self.right_text in SOURCES else "script"


@blueprint.get("/compare")
def show_page() -> str:
    comparison = Comparison.requested()
    functions = comparison.functions()
    return render_template(
        "results/comparison.html",
        comparison=comparison,
        differences=summary(comparison.left, comparison.right),
        functions=functions,
        opened={*folding.open_functions(functions), *request.args.getlist("open", type=int)},
        titles=SOURCES,
    )


@blueprint.get("/api/v1/compare")
def show_json() -> dict[str, Any]:
    found = Comparison.requested()
    before, after = found.left.text(found.left_text), found.right.text(found.right_text)
    diff = difflib.unified_diff(before.splitlines(True), after.splitlines(True), found.left_text, found.right_text)
    return {
        "differences": [each.model_dump() for each in summary(found.left, found.right)],
        "texts": [{"name": name, "differs": differs} for name, differs in found.verdicts.items()],
        "diff": "".join(diff),
    }


@blueprint.get("/compare/summary")
def show_summary() -> str:
    caption = "From the shared result to this run"
    return render_template("links/_differences.html", caption=caption, differences=summary(*_requested_sides()))


def _requested_sides() -> tuple[ComparedResult, ComparedResult]:
    if not (request.args.get("left") and request.args.get("right")):
        abort(400, "Give `left` and `right`: each the id of a finished job, or a link.")
    return ComparedResult.named(request.args["left"]), ComparedResult.named(request.args["right"])


def summary(left: ComparedResult, right: ComparedResult) -> list[Difference]:
    try:
        return differences(left.evidence, right.evidence)
    except DiagnosticError as error:
        abort(422, f"The outputs cannot be compared. {error}")


def _cut(source: list[Section]) -> dict[Key, str]:
    seen: Counter[str | None] = Counter()
    parts = {}
    for section in source:
        parts[section.name, seen[section.name]] = section.text
        seen[section.name] += 1
    return parts
