"""`lowerlab shrink`."""

from __future__ import annotations

import sys
from typing import Any

import click

from lowerlab.commands import jobs
from lowerlab.commands.program_file import ProgramFile
from lowerlab.notices import say


@click.command()
@jobs.with_compiler_options
@jobs.records_option
@click.option("--inputs", type=click.File("rb"), metavar="F.npz", help="Inputs that the fault needs.")
@click.option("--seconds", type=click.IntRange(1, 300), default=60, show_default=True, help="The time to spend.")
def shrink(file: ProgramFile, seconds: int, as_json: bool, **given: Any) -> None:
    """Print the smallest program that has FILE's fault: the same diagnostic, or the same wrong pass."""
    _, outcome = jobs.do_here(file, given | {"shrink": seconds}, as_json, to_run=False)
    report = outcome.report
    if as_json:
        jobs.print_json(report)
    elif report.shrunk:
        say(report.shrunk.summary)
        click.echo(report.shrunk.text or "", nl=False)
    else:
        say(f"the search was stopped. {report.diagnostics[0].message}")
    sys.exit(0 if report.shrunk and report.shrunk.text else 1)
