"""The fragments that show a job's passes, sources, graph and outputs."""

from __future__ import annotations

from dataclasses import replace

from flask import Blueprint, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from compiler.common.arrays import unpack_arrays
from compiler.job.engines import RELEASES, setup_command
from compiler.job.profiles import PARTS, PROFILES
from compiler.results import memory_findings
from compiler.results.languages import device_language, gpu_language, provenance
from compiler.results.recorded import NO_PASS_AT_FAULT, faulty_pass_alone, pass_at_fault
from compiler.results.report import Sources
from web.results import folding, heat_map, highlight, line_counts, outline, roofline, timeline, warp_picture
from web.results.diff.module import FunctionDiff, compare_stages, compare_step
from web.results.follow.notes import StageNotes, source_notes
from web.results.graph_folds import folds_of
from web.results.sections import sections
from web.server.jobs import jobs, trace_as_far_as, trace_with_stage

PLAIN_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_SOURCE = f"/jobs/<job_id>/sources/<any({', '.join(Sources.model_fields)}):language>"

blueprint = Blueprint("results", __name__)
blueprint.add_app_template_global(pass_at_fault)
blueprint.add_app_template_global(outline.phases)
blueprint.add_app_template_global(highlight.render_lines, "highlighted")
blueprint.add_app_template_global(heat_map.has_plane)
blueprint.add_app_template_global(folding.open_functions)
blueprint.add_app_template_global(folding.is_long)
blueprint.add_app_template_global(folding.namesakes)
blueprint.add_app_template_global(folding.with_repeats_folded)
blueprint.add_app_template_global(roofline.slowest_first)
blueprint.add_app_template_global(device_language)
blueprint.add_app_template_global(gpu_language)
blueprint.add_app_template_global(provenance)
blueprint.add_app_template_global(PARTS, "gpu_parts")  # type: ignore[arg-type]
blueprint.add_app_template_global(PROFILES, "profiles")  # type: ignore[arg-type]
blueprint.add_app_template_global(lambda: map(setup_command, RELEASES), "setup_commands")
blueprint.add_app_template_global(timeline, "lanes")  # type: ignore[arg-type]
blueprint.add_app_template_global(memory_findings, "memory_findings")  # type: ignore[arg-type]
blueprint.add_app_template_global(line_counts, "line_counts")  # type: ignore[arg-type]


@blueprint.get("/jobs/<job_id>/passes/<int:number>")
def show_pass(job_id: str, number: int) -> str:
    trace, job = trace_as_far_as(job_id, number), jobs.view(job_id)
    if number >= len((report := job.report_so_far).passes):
        abort(409, "The job has just been stopped, or started again.")
    step = request.args.get("step", 0, type=int)  # counted from 1; 0 is the whole pass
    if not 0 <= step <= len(trace.stages[number].steps):
        step = 0
    return render_template(
        "results/passes/_stage.html",
        job_id=job_id,
        trace=trace,
        is_compiling=job.report is None,
        entry=outline.entries(report)[number],
        is_any_judged=any(each.judged for each in report.passes),
        step=step,
        notes=StageNotes(trace, number),
        layout=request.args.get("layout", "unified"),
        functions=compare_step(trace, number, step - 1) if step else compare_stages(trace, number),
    )


@blueprint.get("/jobs/<job_id>/passes/<int:number>/functions/<int:position>")
def show_function(job_id: str, number: int, position: int) -> str:
    functions = compare_stages(trace_as_far_as(job_id, number), number)
    function = functions[position] if position < len(functions) else abort(404)
    return render_template(
        "results/passes/_function.html", function=function, layout=request.args.get("layout", "unified")
    )


@blueprint.get("/jobs/<job_id>/passes/<int:number>/text")
def stage_text(job_id: str, number: int) -> ResponseReturnValue:
    return trace_as_far_as(job_id, number).text(number), PLAIN_TEXT


@blueprint.post("/jobs/<job_id>/passes/<int:number>/draft")
def draft_of_stage(job_id: str, number: int) -> ResponseReturnValue:
    """The stage's text and the digest of its constants. If this job has not kept them, another is started that will."""
    trace = trace_with_stage(job_id, number)
    job, is_portable = jobs.view(job_id), trace.stages[number].is_portable
    if is_portable or (job.report and job.report.script_run):  # a script is not run again unasked
        return {"source": trace.text(number), "constants": job.constants if is_portable else None}
    submission = jobs.submission(job_id)
    options = submission.options.replace(keep_constants=number, shrink=0, trials=0, export=False)
    if job.report and job.report.tuning:
        options = options.replace(records=job.report.tuning.records)
    return {"job": jobs.submit(replace(submission, options=options))}, 202


@blueprint.get("/jobs/<job_id>/faulty-pass")
def draft_of_faulty_pass(job_id: str) -> ResponseReturnValue:
    """A program that shows a script's fault without the script."""
    job, trace = jobs.view(job_id), trace_with_stage(job_id, 0)
    alone = job.report and faulty_pass_alone(job.report, trace, jobs.submission(job_id).options, None)
    if not alone:
        abort(404, NO_PASS_AT_FAULT)
    options = alone.options.model_dump(include={"engine", "target"})
    return {"source": bytes(alone.program).decode(), "options": options, "constants": job.constants}


@blueprint.get("/jobs/<job_id>/listings/<int:index>")
def show_listing(job_id: str, index: int) -> str:
    number = max(request.args.get("stage", 0, type=int), 0)
    trace = trace_as_far_as(job_id, number)
    listing = trace.listings[index] if index < len(trace.listings) else abort(404)
    return render_template(
        "results/passes/_listing.html", text=listing.text, notes=StageNotes(trace, number).of(listing)
    )


@blueprint.get(_SOURCE)
def show_source(job_id: str, language: str) -> str:
    report = (job := jobs.view(job_id)).report or abort(409, "The sources are not ready yet.")
    parts = sections(jobs.trace(job_id), report, language)
    return render_template(
        "results/_source.html",
        job_id=job_id,
        is_done=job.state == "done",
        report=report,
        language=language,
        sections=parts,
        wanted=request.args.getlist("function"),
        notes=source_notes(jobs.trace(job_id), report, language),
    )


@blueprint.get("/jobs/<job_id>/kernel-changes")
def show_kernel_changes(job_id: str) -> str:
    report = jobs.view(job_id).report or abort(409, "The sources are not ready yet.")
    changes = FunctionDiff(None, 0, report.generated_opencl, report.sources.opencl)
    return render_template("results/_kernel_changes.html", runs=changes.runs("opencl"))


@blueprint.get("/jobs/<job_id>/gpu")
def show_gpu_view(job_id: str) -> str:
    report = jobs.view(job_id).report
    return show_source(job_id, "gcn" if report and report.sources.gcn else "ptx")


@blueprint.get(f"{_SOURCE}/text")
def source_text(job_id: str, language: str) -> ResponseReturnValue:
    report = jobs.view(job_id).report or abort(409, "The sources are not ready yet.")
    return getattr(report.sources, language), PLAIN_TEXT


@blueprint.get(f"{_SOURCE}/<int:position>")
def show_section(job_id: str, language: str, position: int) -> str:
    report = jobs.view(job_id).report or abort(409, "The sources are not ready yet.")
    parts = sections(jobs.trace(job_id), report, language)
    section = parts[position] if position < len(parts) else abort(404)
    notes = source_notes(jobs.trace(job_id), report, language)
    return render_template(
        "results/_section.html", job_id=job_id, report=report, section=section, language=language, notes=notes
    )


@blueprint.get("/jobs/<job_id>/counts/<int:line>")
def show_counts(job_id: str, line: int) -> str:
    report = jobs.view(job_id).report or abort(409, "The sources are not ready yet.")
    counts = line_counts.counts_by_line(report).get(line) or abort(404, "Nothing was counted on this line.")
    return render_template(
        "results/memory/_line.html", counts=counts, behaviour=report.memory_behaviour, picture=warp_picture
    )


@blueprint.get("/jobs/<job_id>/graph")
def show_graph(job_id: str) -> str:
    trace = jobs.trace(job_id)
    sources = {language: url_for(".show_source", job_id=job_id, language=language) for language in ("opencl", "llvm")}
    graph, was_read = (trace.graph, bool(trace.stages)) if trace else (None, False)
    folds = [each.model_dump() for each in folds_of(graph.boxes)] if graph else []
    return render_template("results/_graph.html", graph=graph, folds=folds, was_read=was_read, sources=sources)


@blueprint.get("/jobs/<job_id>/timeline")
def show_timeline(job_id: str) -> str:
    report = jobs.view(job_id).report or abort(409, "The timeline is not ready yet.")
    return render_template("results/timeline/_charts.html", job_id=job_id, report=report)


@blueprint.get("/jobs/<job_id>/roofline")
def show_roofline(job_id: str) -> str:
    report = jobs.view(job_id).report or abort(409, "The timings are not ready yet.")
    kernels, peaks = roofline.slowest_first(report.timings.kernels), jobs.peaks(job_id)
    return render_template("results/_roofline.html", job_id=job_id, kernels=kernels, peaks=peaks, roofline=roofline)


@blueprint.get("/jobs/<job_id>/outputs/<path:name>")
def show_heat_map(job_id: str, name: str) -> str:
    output = unpack_arrays(jobs.outputs(job_id) or abort(404, "This job has no outputs.")).get(name)
    if output is None or not heat_map.has_plane(output.shape):
        abort(404, "This job has no such output to draw.")
    return render_template("results/_heat_map.html", picture=heat_map.heat_map(output))
