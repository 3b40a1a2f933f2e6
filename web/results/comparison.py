"""Two jobs or links side by side, or two stages of one: the page, and the same as JSON."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from compiler.common.diagnostic import DiagnosticError
from compiler.job.submission import Submission
from compiler.results.differences import SOURCES, Difference, Evidence, differences
from compiler.results.languages import device_language
from compiler.stored.link import UnreadableLink
from examples import EXAMPLES
from tasks.client import UnknownJob
from web.link_store.store import UnknownLink
from web.results import folding, outline
from web.results.diff.module import FunctionDiff, Key, stage_parts, with_removed
from web.results.option_names import distinguishing
from web.results.sections import Section, sections
from web.server.jobs import jobs
from web.server.result_ids import is_of_link

blueprint = Blueprint("comparison", __name__)


@dataclass
class ComparedResult:
    """A finished job or a link. Its *texts* are the stage after each pass, and then the generated sources."""

    id: str
    evidence: Evidence

    @classmethod
    def named(cls, name: str) -> ComparedResult:
        """Of a link's URL only the id is used. Nothing is ever fetched."""
        job_id = re.split("[?#]", name.strip())[0].rstrip("/").rpartition("/")[2]
        job = jobs.view(job_id)
        if job.state != "done" or job.report is None:
            abort(409, "The job has not finished yet.")
        return cls(job_id, Evidence(job.report, jobs.trace(job_id), jobs.outputs(job_id)))

    @cached_property
    def submission(self) -> Submission:
        return jobs.submission(self.id)

    def title(self) -> str:
        """The program, as its user knows it."""
        report, trace, _ = self.evidence
        text = bytes(self.submission.program).strip()
        example = next((each.title for each in EXAMPLES if each.source.encode().strip() == text), "")
        listings = [trace.listings[part] for part in trace.stages[0].parts] if trace and trace.stages else []
        functions = [f"`{each.function}`" for each in listings if each.function]
        if example or self.submission.name:
            program = example or f"`{self.submission.name}`"
        elif report.model:
            program = f"the {report.model.format} model"
        else:
            program = f"the program with {', '.join(functions[:3])}" if functions else "a program"
        return f"{'Link to' if is_of_link(self.id) else 'Run of'} {program}"

    def unlike(self, other: ComparedResult) -> list[str]:
        """What it was given that the other was not."""
        own, theirs = self.submission, other.submission
        found = ["its own program"] * (own.program != theirs.program and self.title() == other.title())
        found += distinguishing(own.options, theirs.options)
        if own.inputs != theirs.inputs:
            found.append("seeded inputs" if own.inputs is None else "its own inputs")
        return found

    @cached_property
    def texts(self) -> dict[str, dict[Key, str]]:
        """Each is cut into its functions."""
        report, trace, _ = self.evidence
        texts = {
            name: {key: trace.listings[index].text for key, index in stage_parts(trace, number).items()}
            for trace in filter(None, [trace])
            for number, name in enumerate(outline.common_keys(report)[: len(trace.stages)])
        }
        return texts | {name: _cut(sections(trace, report, name)) for name in SOURCES if getattr(report.sources, name)}

    def name_for(self, asked: str | None) -> str | None:
        """A pass may be asked for by the key that it has on the playground."""
        report = self.evidence.report
        common = dict(zip((entry.key for entry in outline.entries(report)), outline.common_keys(report), strict=True))
        return asked if asked in self.texts else common.get(asked or "", asked)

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
        self.left_text = self.left.name_for(request.args.get("left_text")) or first
        self.right_text = self.right.name_for(request.args.get("right_text")) or self.left_text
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

    def titles(self) -> dict[str, str]:
        """The source for another target goes by its language, unless the two sides have different ones."""
        languages = (device_language(side.evidence.report.sources) for side in (self.left, self.right))
        names = {each.title for each in languages if each.field == "other"}
        return SOURCES | {"other": names.pop()} if len(names) == 1 else SOURCES

    def language(self) -> str:
        return self.right_text if self.right_text in SOURCES else "script"


@blueprint.get("/compare")
def show_page() -> ResponseReturnValue:
    try:
        comparison = Comparison.requested()
    except (HTTPException, UnknownJob, UnknownLink, UnreadableLink) as error:
        return _form_again(error)
    functions = comparison.functions()
    return render_template(
        "results/comparison.html",
        comparison=comparison,
        differences=summary(comparison.left, comparison.right),
        functions=functions,
        opened={*folding.open_functions(functions), *request.args.getlist("open", type=int)},
        titles=comparison.titles(),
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


def _form_again(error: Exception) -> ResponseReturnValue:
    """The form as it was filled in, with what is wrong beside the side that it is wrong with."""
    faults = {side: _fault_in(request.args.get(side, "")) for side in ("left", "right")}
    status = error.code if isinstance(error, HTTPException) else 422 if isinstance(error, UnreadableLink) else 404
    other = error.description if isinstance(error, HTTPException) and not any(faults.values()) else ""
    return render_template("results/comparison_form.html", faults=faults, other=other), status or 400


def _fault_in(name: str) -> str:
    if not name.strip():
        return "Give the id of a finished job, or a link."
    try:
        ComparedResult.named(name)
    except (UnknownJob, UnknownLink):
        return "This server has no such job or link. Check that all of it was copied. A job is kept only for a while."
    except UnreadableLink as error:
        return str(error)
    except HTTPException as error:
        return str(error.description)
    return ""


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
