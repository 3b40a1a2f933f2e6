"""`lowerlab run`, `lowerlab compile` and `lowerlab export`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from compiler.job import requests
from compiler.job.engines import EVERY_ENGINE
from compiler.job.profile_names import PROFILE_NAMES
from lowerlab.commands.program_file import ProgramFile, ProgramFileType
from lowerlab.launchers import start_launchers
from lowerlab.notices import printable, say

if TYPE_CHECKING:
    from compiler.job.submission import Submission
    from compiler.results.report import Report
    from compiler.stored.link import Link
    from tasks.steps import Observer, Outcome

_Command = Callable[..., None]
_UNCONFINED_KERNELS = (
    "this link has its author's own OpenCL C, and jobs are confined only on Linux. Use --server, or write the kernels "
    "out with `lowerlab compile --dump`, read them, and give them with --kernels."
)

# It is read before FILE, which may be a link that needs the server's token.
server_option = functools.partial(click.option, "--server", metavar="URL", envvar="LOWERLAB_SERVER", is_eager=True)

_COMPILER_OPTIONS = [
    click.argument("file", type=ProgramFileType()),
    click.option(
        "--engine",
        metavar="NAME",
        help="The compiler: lowerlab (default), tvm for the newest, or one such as tvm-0.27. `run` also takes all.",
    ),
    click.option("--target", metavar="TARGET", help="Where loops run: opencl (default), llvm, or a TVM target string."),
    click.option("--host", metavar="TARGET", help="Where the host program runs: llvm (default)."),
    click.option(
        "--device",
        metavar="NAME",
        help="A device's id or part of its name. Default: a GPU if there is one. `run` also takes all.",
    ),
    click.option(
        "--profile",
        type=click.Choice(PROFILE_NAMES),
        metavar="NAME",
        help=f"What to compile for: {', '.join(PROFILE_NAMES)}.",
    ),
    click.option("--offload", metavar="LIBRARY", help="Hand the operators that it has to a library: clblast."),
    click.option("--entry", metavar="NAME", help="The function to call. Default: main, or the only one."),
    click.option("--dim", metavar="NAME=SIZE", multiple=True, help="A symbolic dimension's size. May be repeated."),
    click.option("--disable-pass", metavar="NAME", multiple=True, help="Turn a pass off. May be repeated."),
    click.option(
        "--call-type",
        type=click.Choice(["packed", "cpacked", "unpacked"]),
        help="How host functions call one another. Default: unpacked.",
    ),
    click.option("--schedule", type=click.File("rb"), metavar="FILE", help="A schedule to apply instead of ours."),
    click.option("--kernels", type=click.File("rb"), metavar="FILE.cl", help="OpenCL C to run in place of ours."),
    click.option("--seed", type=int, metavar="N", help="Seeds the inputs that are not given. Default: 0."),
    click.option("--check", is_flag=True, help="Give the reference minutes, not seconds, to look for races."),
    click.option("--bisect", is_flag=True, help="Find the first pass that changes what the program computes."),
    click.option("--script", is_flag=True, help="Execute FILE in the sandbox, with --engine or the newest TVM."),
    click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, alone, on standard output."),
]
inputs_option = functools.partial(click.option, "--inputs", type=click.File("rb"), metavar="F.npz")
_INPUT_OPTIONS = [
    click.option("--repeat", type=int, metavar="N", help="How many timed calls. Default: 10."),
    inputs_option(help="Inputs by name, or a lone one as .npy."),
]
_RUN_OPTIONS = [
    *_INPUT_OPTIONS,
    click.option(
        "--outputs", type=click.Path(dir_okay=False, path_type=Path), metavar="F.npz", help="Save the outputs."
    ),
    server_option(help="Use that playground's workers instead of this machine. Default: LOWERLAB_SERVER."),
]
records_option = click.option(
    "--records", type=click.File("rb"), metavar="F.jsonl", help="Use the schedules that `lowerlab tune` found."
)


def _all_of(options: Sequence[Callable[[_Command], _Command]]) -> Callable[[_Command], _Command]:
    return lambda command: functools.reduce(lambda so_far, option: option(so_far), reversed(options), command)


with_compiler_options = _all_of(_COMPILER_OPTIONS)
with_input_options = _all_of(_INPUT_OPTIONS)
with_run_options = _all_of(_RUN_OPTIONS)


@click.command()
@with_compiler_options
@records_option
@with_run_options
def run(file: ProgramFile, outputs: Path | None, server: str | None, as_json: bool, **given: Any) -> None:
    """Compile FILE, run it, check its outputs and time it. FILE may be a link's URL, or a repro file."""
    check_folder_of(outputs)
    if file.link and file.link.options.kernels and not (given["kernels"] or server) and sys.platform != "linux":
        raise click.ClickException(_UNCONFINED_KERNELS)
    if (given["device"] or "").lower() == "all":
        from lowerlab.commands.every_device import run_on_every_device

        if outputs or (given["engine"] or "").lower() == EVERY_ENGINE:
            raise click.UsageError("`--device all` goes with neither --outputs nor `--engine all`.")
        sys.exit(run_on_every_device(read_submission(file, given), server, as_json))
    if (given["engine"] or "").lower() == EVERY_ENGINE:
        from lowerlab.commands.every_engine import run_on_every_engine

        if outputs:
            raise click.UsageError("--outputs saves one engine's outputs, so it does not go with `--engine all`.")
        sys.exit(run_on_every_engine(read_submission(file, given), server, as_json))
    if file.link and file.link.report.script_run and not given["script"]:
        from tasks.steps import Outcome

        say("this is what its script's author recorded. Nothing was executed: `--script` runs it in the sandbox.")
        submission, outcome = file.link.submission(), Outcome(file.link.report, outputs=file.link.part("outputs"))
        file = ProgramFile(file.name, submission.program)  # so that the result is not set beside itself
    elif server:
        submission = read_submission(file, given)
        with progress(as_json, submission) as observer:
            outcome = run_remotely(server, submission, observer, with_outputs=bool(outputs or file.link))
    else:
        submission, outcome = do_here(requests.Run, file, given, as_json)
    finish_run(outcome, submission, file, given, outputs, as_json)
    sys.exit(exit_status(outcome.report, submission))


@click.command()
@with_compiler_options
@records_option
@inputs_option(help="Inputs that decide a model's shapes or axes. A dump keeps them for its stages.")
@click.option(
    "--dump",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write NN-PassName.py for each pass, the arrays that they run on, and the generated sources.",
)
def compile(file: ProgramFile, folder: Path | None, as_json: bool, **given: Any) -> None:
    """Lower FILE to OpenCL C and LLVM IR without running it. No device is needed."""
    submission, outcome = do_here(
        functools.partial(requests.Compile, keeps="all" if folder else None), file, given, as_json
    )
    if as_json:
        print_json(outcome.report)
    else:
        from lowerlab.terminal import show_compilation

        _show_diagnostics(outcome.report, submission, file, given)
        show_compilation(outcome.report, with_source=folder is None)
    if folder and outcome.trace:
        from lowerlab.dump import dump

        with writing("--dump"):
            say(f"wrote {dump(folder, submission, outcome)} files to {folder}")
    sys.exit(exit_status(outcome.report, submission))


@click.command()
@with_compiler_options
@records_option
@inputs_option(help="The test's inputs, keyed by parameter name.")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="A new or empty folder, or an earlier export.",
)
def export(file: ProgramFile, folder: Path, as_json: bool, **given: Any) -> None:
    """Write FILE as a C project that `make -C DIR test` builds and checks. No device is needed."""
    from compiler.results.project import may_hold_export, unpack_project

    with writing("-o"):
        if not may_hold_export(folder):
            message = f"'{folder}' is not empty, and is not an earlier export. Name a new folder."
            raise click.BadParameter(message, param_hint="-o")
    submission, outcome = do_here(requests.Export, file, given, as_json)
    if as_json:
        print_json(outcome.report)
    else:
        _show_diagnostics(outcome.report, submission, file, given)
    if outcome.project:
        with writing("-o"):
            count = unpack_project(outcome.project, folder)
        say(f"wrote {count} files to {folder}. Build and check them with: make -C {shlex.quote(str(folder))} test")
    sys.exit(exit_status(outcome.report, submission))


def check_folder_of(outputs: Path | None, option: str = "--outputs") -> None:
    if outputs and not outputs.parent.is_dir():
        raise click.BadParameter(f"there is no folder '{outputs.parent}'.", param_hint=option)


def finish_run(
    outcome: Outcome,
    submission: Submission,
    file: ProgramFile,
    given: dict[str, Any],
    outputs: Path | None,
    as_json: bool,
) -> None:
    if outputs and outcome.outputs:
        with writing("--outputs"):
            outputs.write_bytes(outcome.outputs)
    if as_json:
        print_json(outcome.report)
    else:
        from lowerlab.terminal import show_run

        _show_diagnostics(outcome.report, submission, file, given)
        show_run(outcome.report)
        if file.link:
            _show_differences(file.link, outcome)


def exit_status(report: Report, submission: Submission) -> int:
    """0 is fine, 1 is the program's fault, 2 is wrong usage, and 3 is our bug or a missing service."""
    codes = {diagnostic.code for diagnostic in report.diagnostics if diagnostic.severity == "error"}
    if "no-device" in codes and submission.options.device:
        return 2
    if codes & {"internal", "lost", "no-device", "no-engine", "no-sandbox"}:
        return 3
    results = report.script_run.results if report.script_run else []
    return 0 if {report.status, *(each.status for each in results)} == {"ok"} else 1


def do_here(
    kind: Callable[[Submission], requests.Request], file: ProgramFile, given: dict[str, Any], quiet: bool
) -> tuple[Submission, Outcome]:
    with start_launchers(may_reuse=kind is requests.Run) as launchers:
        from lowerlab.local import do_job

        if not quiet:
            importlib.import_module("lowerlab.terminal")  # now, while the children are starting
        request = kind(read_submission(file, given))
        with progress(quiet, request.submission) as observer:
            return request.submission, do_job(launchers, request, observer)


def run_remotely(server: str, submission: Submission, observer: Observer, with_outputs: bool) -> Outcome:
    from lowerlab.remote import do_remote_job

    with asking(server):
        return do_remote_job(server, submission, observer, with_outputs=with_outputs)


def check_server(server: str) -> None:
    if not server.startswith(("http://", "https://")):
        raise click.BadParameter("give a whole URL, such as http://127.0.0.1:8000.", param_hint="--server")


@contextlib.contextmanager
def asking(server: str) -> Iterator[None]:
    from lowerlab.remote import Refused

    check_server(server)
    try:
        yield
    except Refused as error:
        raise click.ClickException(str(error)) from error


def read_submission(file: ProgramFile, given: dict[str, Any]) -> Submission:
    """What is `given` is laid over the file's own options, without a link's device: this may be another machine."""
    from pydantic import ValidationError

    from compiler.common.text import text_of
    from compiler.job.options import Options
    from compiler.job.requirements import requirement
    from compiler.job.script import chosen_over_script
    from compiler.job.submission import Submission
    from lowerlab.stage_files import with_files_beside

    fields = {name: value for name, value in given.items() if value is not None and value is not False and value != ()}
    inputs = fields.pop("inputs").read() if "inputs" in fields else None
    base = file.link.submission() if file.link else with_files_beside(file.data, Path(file.name).parent, inputs)
    fields |= chosen_over_script(fields)
    for name in {"schedule", "kernels"} & fields.keys():
        fields[name] = _as_text(fields[name].read(), f"--{name}")
    if "kernels" in fields and not fields["kernels"].strip():
        raise click.BadParameter("the file is empty. `lowerlab compile --dump` writes one.", param_hint="--kernels")
    if "records" in fields:
        fields["records"] = text_of(fields["records"].read())
    try:
        options = Options(**base.options.model_dump(exclude={"device"}) | fields)
    except ValidationError as error:
        fault = error.errors()[0]
        option = f"--{str(fault['loc'][0]).replace('_', '-')}"
        subject = "".join(f"`{part}` " for part in fault["loc"][1:2]) or "it "
        raise click.BadParameter(f"{subject}{requirement(fault)}.", param_hint=option) from error
    name = base.name if file.link or file.name in ("-", "<stdin>") else printable(Path(file.name).name)
    return Submission(base.program, options, base.inputs if inputs is None else inputs, base.constants, name)


def _as_text(data: bytes, option: str) -> str:
    from compiler.common.text import text_unless_binary

    if (text := text_unless_binary(data)) is None:
        raise click.BadParameter("the file is not text. Save it as UTF-8.", param_hint=option)
    return text


def progress(quiet: bool, submission: Submission) -> contextlib.AbstractContextManager[Observer]:
    """A log or a pipe is told the steps only of a large model, which takes long enough to raise doubts."""
    from compiler.common.contents import LARGE_BYTES
    from tasks.steps import Observer

    if quiet or not (sys.stderr.isatty() or submission.size > LARGE_BYTES):
        return contextlib.nullcontext(Observer())
    from lowerlab.terminal import StepLines, spinner

    return spinner() if sys.stderr.isatty() else contextlib.nullcontext(StepLines())


def print_json(report: Report) -> None:
    click.echo(report.model_dump_json(indent=2).encode())


def _show_diagnostics(report: Report, submission: Submission, file: ProgramFile, given: dict[str, Any]) -> None:
    from lowerlab.terminal import SourceFile, show_diagnostics

    name, model = file.name, report.model
    panes = {
        "source": SourceFile(f"{name} as Relax", model.text.encode())
        if model
        else SourceFile(name, bytes(submission.program)),
    }
    for pane in ("schedule", "kernels"):
        panes[pane] = SourceFile(getattr(given.get(pane), "name", pane), getattr(submission.options, pane).encode())
    show_diagnostics(report, panes)


def _show_differences(link: Link, outcome: Outcome) -> None:
    from compiler.results.differences import Evidence, differences
    from compiler.results.trace import Trace
    from lowerlab.terminal import show_differences

    then = Evidence(link.report, link.trace, link.part("outputs"))
    now = Evidence(outcome.report, Trace.model_validate_json(outcome.trace) if outcome.trace else None, outcome.outputs)
    show_differences(link.manifest.version, differences(then, now))


@contextlib.contextmanager
def writing(option: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.BadParameter(f"cannot write there: {error.strerror}.", param_hint=option) from error
