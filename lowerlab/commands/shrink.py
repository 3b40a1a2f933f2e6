"""`lowerlab shrink`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from compiler.job.requests import Shrink
from lowerlab.commands import jobs
from lowerlab.commands.program_file import ProgramFile
from lowerlab.notices import say

if TYPE_CHECKING:
    from compiler.job.submission import Submission
    from compiler.stored.link import Link


@click.command()
@jobs.with_compiler_options
@jobs.records_option
@jobs.inputs_option(help="Inputs that the fault needs.")
@click.option("--seconds", type=click.IntRange(1, 300), default=60, show_default=True, help="The time to spend.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "script"]),
    default="text",
    show_default=True,
    help="With a TVM engine, `script` is Python that shows the fault without lowerlab.",
)
def shrink(file: ProgramFile, seconds: int, form: str, as_json: bool, **given: Any) -> None:
    """Print the smallest program that has FILE's fault: the same diagnostic, or the same guilty step."""

    def request(submission: Submission) -> Shrink:
        from compiler.job.engines import OUR_ENGINE

        if file.link and file.link.report.script_run and not submission.options.script:
            submission = _faulty_pass_of(file.link, submission)
        is_tvm = submission.options.engine != OUR_ENGINE
        if form == "script" and not is_tvm:
            raise click.UsageError("`--format script` shows a fault of TVM's. Add `--engine tvm`.")
        return Shrink(submission, seconds, then_runs=is_tvm)

    submission, outcome = jobs.do_here(request, file, given, as_json)
    report = outcome.report
    if as_json:
        jobs.print_json(report)
    elif report.shrunk and form == "script":
        say(report.shrunk.summary)
        click.echo(report.shrunk.script, nl=False)
    elif report.shrunk:
        say(report.shrunk.summary)
        click.echo(report.shrunk.text or "", nl=False)
        if report.shrunk.needs_data:
            from lowerlab.stage_files import write_beside

            with jobs.writing("the current folder"):
                beside = write_beside(Path(), submission, outcome.constants)
            click.echo(beside.as_comment(), nl=False)
            say(f"wrote {' and '.join(beside.files)}. Save the program in the same folder.")
    else:
        say(f"the search was stopped. {report.diagnostics[0].message}")
    sys.exit(0 if report.shrunk and (report.shrunk.script if form == "script" else report.shrunk.text) else 1)


def _faulty_pass_of(link: Link, submission: Submission) -> Submission:
    """Of the last result that has one. Only the last result's constants are in a link."""
    from compiler.results.recorded import NO_PASS_AT_FAULT, every_result, faulty_pass_alone

    for each in reversed(every_result(link.report, link.trace) if link.trace else []):
        constants = link.weights() if each.trace is link.trace else None
        if alone := faulty_pass_alone(each.report, each.trace, submission.options, constants):
            return alone
    raise click.ClickException(NO_PASS_AT_FAULT)
