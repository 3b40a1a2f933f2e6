"""Reports for a person at a terminal. Diagnostics go to standard error and results to standard output."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console
from rich.status import Status
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text

from compiler.common.counts import counted
from compiler.common.diagnostic import Diagnostic
from compiler.common.text import text_of
from compiler.job.engines import OUR_ENGINE
from compiler.job.machine import Peaks
from compiler.results.behaviour import Behaviour, guilty_step, where_it_changes
from compiler.results.differences import Difference
from compiler.results.languages import gpu_language, languages_in, provenance
from compiler.results.memory_findings import basis, cost_of, findings, most_wasteful, name_of, unit_of
from compiler.results.report import Report, ScriptRun
from lowerlab.notices import printable, say
from tasks.steps import Observer
from tasks.survey import Survey

_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}
_VERDICT_STYLES = {"matches": "bold green", "differs": "bold red", "skipped": "bold yellow"}
_KINDS = {"cpu": "CPU", "gpu": "GPU"}
_EXCERPT_CHARACTERS = 160
_MOST_ACCESSES = 5


@dataclass(frozen=True)
class SourceFile:
    name: str
    content: bytes

    def line(self, number: int) -> str | None:
        lines = text_of(self.content).split("\n")
        return lines[number - 1] if 1 <= number <= len(lines) else None


@dataclass(frozen=True)
class _Spinner(Observer):
    status: Status

    def step(self, phrase: str) -> None:
        self.status.update(plain(phrase))


class StepLines(Observer):
    """Says each step of a job once, with the seconds so far."""

    def __init__(self) -> None:
        self._start, self._last = time.monotonic(), ""

    def step(self, phrase: str) -> None:
        if phrase != self._last:
            say(f"{time.monotonic() - self._start:4.0f} s  {phrase}")
        self._last = phrase


@contextlib.contextmanager
def spinner() -> Iterator[Observer]:
    """Shows a job's current step until it is over."""
    with new_console(stderr=True).status("Starting", refresh_per_second=8) as status:
        yield _Spinner(status)


def show_diagnostics(report: Report, files: Mapping[str, SourceFile]) -> None:
    """`files` holds the text of each pane."""
    console = new_console(stderr=True)
    for diagnostic in report.diagnostics:
        for line in _diagnostic_lines(diagnostic, files):
            console.print(line, soft_wrap=True)
        console.print()


def show_run(report: Report) -> None:
    console = new_console()
    console.print(_heading(report), soft_wrap=True)
    if run := report.script_run:
        _show_script_run(report, run)
    if report.status not in ("ok", "wrong") and not (run and report.passes):
        console.print(Text("The program was refused." if report.status == "rejected" else "The job failed.", "red"))
        return
    for table in (_outputs_table(report), _kernels_table(report), _edit_table(report)):
        if table.row_count:
            console.print()
            console.print(table)
    _show_resources(report)
    _show_memory_behaviour(report)
    for output in report.outputs:
        if len(output.top) == 1:
            scores = ", ".join(f"{score.index} ({score.value:.4g})" for score in output.top[0])
            console.print(plain(f"\nTop five of output {report.output_name(output.name)}: {scores}"), soft_wrap=True)
    verdict = Text.assemble("Reference: ", _verdict(report.check.verdict), ". ", _prose(report.check.reason))
    timing = [_timing_line(report), Text("\n")] if report.timings.run else []
    console.print(Text.assemble("\n", *timing, verdict), soft_wrap=True)
    if guilty := report.check.guilty:
        stage = "" if guilty.stage is None else f" (stage {guilty.stage})"
        console.print(Text.assemble("Guilty: ", plain(guilty_step(guilty), "bold red"), f"{stage}."), soft_wrap=True)


def _show_script_run(report: Report, run: ScriptRun) -> None:
    console = new_console()
    if run.by == "sandbox" and run.output:  # a captured script's has gone to the terminal already
        console.print(Text("The script printed:", "bold"), plain(run.output.rstrip()), "", sep="\n", soft_wrap=True)
    for number, each in enumerate(run.results, 1):
        style = _VERDICT_STYLES["matches" if each.status == "ok" else "differs"]
        console.print(
            Text.assemble(f"Result {number}: ", plain(each.title), ": ", (each.status, style)), soft_wrap=True
        )
    if changed := [each for each in report.passes[1:] if each.changed]:
        judged = sum(each.judged is not None for each in changed)
        steps = counted(len(changed), "step")
        console.print(
            f"In the last, {steps} changed the program. {judged} were judged, as the script reported them.",
            soft_wrap=True,
        )


def show_behaviours(rows: list[Behaviour]) -> None:
    table = new_table("Engine", "Version", "Result", "Cause", "", numbers=())
    for row in rows:
        outcome = plain(row.outcome, _VERDICT_STYLES[row.verdict if row.status == "ok" else "differs"])
        changed = Text("changed" * row.changed, "yellow")
        table.add_row(plain(row.engine), plain(row.version), outcome, _prose(row.cause), changed)
    new_console().print(table, "", plain(where_it_changes(rows)), sep="\n")


def show_differences(version: str, differences: Sequence[Difference]) -> None:
    console = new_console()
    console.print(plain(f"\nFrom the shared run, by lowerlab {version}, to this one:", "bold"))
    for each in differences:
        mark = ("differs  ", "yellow") if each.differs else " " * 9
        console.print(Text.assemble("  ", f"{each.subject:<13}", mark, _prose(each.text)), soft_wrap=True)


def show_compilation(report: Report, with_source: bool) -> None:
    console = new_console()
    console.print(_heading(report), soft_wrap=True)
    table = new_table("Pass", "Phase", numbers=("Lines", "Time"))
    for number, summary in enumerate(report.passes):
        if summary.added or summary.removed or summary.disabled:
            lines = Text.assemble((f"+{summary.added}", "green"), " ", (f"-{summary.removed}", "red"))
            name = f"{number:02} {summary.name}"
            table.add_row(
                plain(name), plain(summary.phase), "turned off" if summary.disabled else lines, duration(summary.ms)
            )
    if table.row_count:
        unchanged = sum(not (summary.changed or summary.disabled) for summary in report.passes)
        console.print("", table, f"{counted(unchanged, 'other pass', 'other passes')} changed nothing.", sep="\n")
    if report.status == "ok":
        if not report.script_run:
            console.print(f"Compiled in {duration(report.timings.compile_ms)}.")
        shown = list(languages_in(report.sources).items())[: 2 if gpu_language(report.sources) else 1]
        for language, code in shown if with_source else ():
            lexer = {"llvm": "llvm", "ptx": "ptx", "gcn": "amdgpu"}.get(language.field, "c")
            console.print()
            console.print(Syntax("", lexer, theme="ansi_dark").highlight(plain(code).plain), soft_wrap=True, end="")
        _show_resources(report)
        _show_memory_behaviour(report)


def _show_resources(report: Report) -> None:
    if not report.kernel_resources:
        return
    table = new_table("Kernel", numbers=("Registers", "Spills", "Stack", "Local", "Occupancy", "Limited by"))
    for kernel in report.kernel_resources:
        sizes = (f"{each:,} B" for each in (kernel.spill_bytes, kernel.stack_bytes, kernel.local_bytes))
        occupancy = "" if kernel.occupancy is None else f"{kernel.occupancy:.0%}"
        table.add_row(plain(kernel.name), str(kernel.registers), *sizes, occupancy, kernel.limited_by or "")
    console = new_console()
    console.print("", table, sep="\n")
    console.print(_prose(provenance(report)), soft_wrap=True)


def _show_memory_behaviour(report: Report) -> None:
    behaviour, console = report.memory_behaviour, new_console()
    if not behaviour or not behaviour.kernels:
        return
    console.print()
    wasteful = most_wasteful(behaviour.kernels)
    table = new_table("Kernel", "Wasteful access", "Verdict", numbers=("Line", "Cost", "Least"))
    for kernel, access in wasteful[:_MOST_ACCESSES]:
        cost, least = cost_of(access)
        cells = (kernel.name, name_of(access), access.verdict, str(access.line), f"{cost} {unit_of(access)}", least)
        table.add_row(*map(plain, cells))
    if wasteful:
        console.print(table)
    rest = f" The table has the worst {_MOST_ACCESSES}." if len(wasteful) > _MOST_ACCESSES else ""
    console.print(_prose(f"Memory: {findings(behaviour.kernels)}{rest} {basis(behaviour)}"), soft_wrap=True)


def show_devices(survey: Survey, peaks: Mapping[str, Peaks | None]) -> None:
    console = new_console()
    for device in survey.devices:
        fault = survey.faults.get(device.id)
        profile = device.profile
        lines = [
            Text.assemble(plain(device.name, "bold"), f" ({_KINDS.get(device.kind, device.kind)})"),
            f"  id         {device.id}",
            f"  driver     {device.platform}, {device.driver}",
            f"  limits     {counted(profile.max_work_group_size, 'work-item')} a group, "
            f"{profile.local_memory_bytes >> 10} KB of local memory",
            f"  libraries  {', '.join(device.libraries) or 'none'}",
            Text.assemble("  self-test  ", plain(f"failed: {fault}", "red") if fault else Text("passed", "green")),
        ]
        if best := peaks.get(device.id):
            rates = f"{_rate(best.gflops)} GFLOP/s in float32, {_rate(best.gigabytes_per_second)} GB/s from memory"
            lines.append(f"  peaks      {rates} (the best measured so far)")
        for line in lines:
            console.print(line, soft_wrap=True)
    console.print(f"Host for --target llvm: {survey.host.cpu} ({survey.host.triple})", soft_wrap=True)


def _diagnostic_lines(diagnostic: Diagnostic, files: Mapping[str, SourceFile]) -> Iterator[Text]:
    colour, file = f"bold {_COLOURS[diagnostic.severity]}", files[diagnostic.pane]
    yield Text.assemble((f"{diagnostic.severity}[{diagnostic.code}]: ", colour), _prose(diagnostic.message))
    if diagnostic.line:
        yield _arrow_to(file, diagnostic.line, diagnostic.column)
        end = diagnostic.end_column if diagnostic.end_line in (None, diagnostic.line) else None
        yield from _excerpt(file, diagnostic.line, diagnostic.column, end, colour)
    for related in diagnostic.related:
        if files[related.pane] is not file:
            file = files[related.pane]
            yield _arrow_to(file, related.line)
        *excerpt, underline = [*_excerpt(file, related.line, None, None, "blue")] or [Text(f"line {related.line}:")]
        yield from (*excerpt, Text.assemble(underline, " ", _prose(related.message)))
    if diagnostic.pass_name:
        yield Text.assemble((" pass: ", "blue"), plain(diagnostic.pass_name))
    if diagnostic.fix:
        yield Text.assemble(("  fix: ", "bold green"), _prose(diagnostic.fix))
    yield from (plain(f"       {line}", "dim") for line in diagnostic.detail.splitlines())


def _arrow_to(file: SourceFile, line: int, column: int | None = None) -> Text:
    return Text.assemble(("   --> ", "blue"), plain(":".join(str(part) for part in (file.name, line, column) if part)))


def _excerpt(file: SourceFile, number: int, column: int | None, end_column: int | None, colour: str) -> Iterator[Text]:
    """A line of the source, then carets under the part at fault."""
    line = file.line(number)
    if line is None:
        return
    start = column - 1 if column else len(line) - len(line.lstrip())
    end = end_column - 1 if end_column else len(line.rstrip())
    skipped = max(0, start - _EXCERPT_CHARACTERS // 2) if len(line) > _EXCERPT_CHARACTERS else 0
    shown = line[skipped : skipped + _EXCERPT_CHARACTERS]

    def width_up_to(index: int) -> int:
        return cell_len(plain(shown[: max(0, index - skipped)].expandtabs(4)).plain)

    carets = "^" * max(1, width_up_to(end) - width_up_to(start))
    gutter = f"{number:4} | "
    yield Text.assemble((gutter, "blue"), plain(shown.expandtabs(4)))
    yield Text.assemble(("| ".rjust(len(gutter)), "blue"), " " * width_up_to(start), (carets, colour))


def _heading(report: Report) -> Text:
    device = report.device
    name = "the host's processor" if report.target == "llvm" else "none"
    if device:
        name = f"{device.name} ({_KINDS.get(device.kind, device.kind)})"
    facts = [
        device.driver if device else "",
        f"profile {report.profile}" if report.profile and not name.startswith(report.profile) else "",
        "from the cache" if report.cached else "",
    ]
    engine = Text.assemble("Engine: ", plain(f"TVM {report.engine.version}", "bold"), "\n")
    return Text.assemble(
        engine if report.engine.name != OUR_ENGINE else "",
        "Device: ",
        plain(name, "bold"),
        *(plain(f", {fact}") for fact in facts if fact),
    )


def _outputs_table(report: Report) -> Table:
    table = new_table("Output", "Type", numbers=("Minimum", "Maximum", "Largest error", "Reference"))
    for output in report.outputs:
        error = "" if output.max_abs_error is None else f"{output.max_abs_error:.2g}"
        name = report.output_name(output.name)
        cells = (name, f"{output.dtype}{output.shape}", output.minimum, output.maximum, error)
        table.add_row(*map(plain, cells), _verdict(output.verdict))
    return table


def _kernels_table(report: Report) -> Table:
    table = new_table("Kernel", "Groups", "Group size", numbers=("Launches", "Fastest", "Median", "GFLOP/s", "GB/s"))
    for kernel in report.timings.kernels:
        grid = ("x".join(map(str, sizes)) for sizes in (kernel.groups, kernel.group_size))
        times, rates = (
            map(duration, (kernel.ms, kernel.median_ms)),
            map(_rate, (kernel.gflops, kernel.gigabytes_per_second)),
        )
        table.add_row(plain(kernel.name), *grid, str(kernel.launches), *times, *rates)
    return table


def _edit_table(report: Report) -> Table:
    table = new_table("Your edit", numbers=("Edited", "Generated", "The edit is"))
    for name, edited, generated in report.timings.beside_generated:
        table.add_row(
            plain(name or "Whole call"), duration(edited.ms), duration(generated.ms), edited.against(generated)
        )
    return table


def _timing_line(report: Report) -> Text:
    timings = report.timings
    spread = f" (fastest of {timings.run.count}; median {duration(timings.run.median_ms)})" if timings.run else ""
    before = f"Compile {duration(timings.compile_ms)}, build {duration(timings.build_ms)}, "
    return Text.assemble(before, (f"run {duration(timings.run_ms)}", "bold"), spread)


def new_table(*labels: str, numbers: Iterable[str]) -> Table:
    columns = [Column(label, overflow="fold") for label in labels]
    columns += [Column(label, justify="right", overflow="fold") for label in numbers]
    return Table(*columns, box=None, pad_edge=False)


def _verdict(verdict: str) -> Text:
    return Text(verdict, _VERDICT_STYLES[verdict])


def duration(ms: float) -> str:
    value, unit = (ms / 1000, "s") if ms >= 999.5 else (ms, "ms") if ms >= 0.9995 else (ms * 1000, "us")
    return f"{value:.3g} {unit}" if value < 999.5 else f"{value:.0f} {unit}"


def _rate(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}" if value < 999.5 else f"{value:.0f}"


def _prose(text: str) -> Text:
    prose = plain(text)
    prose.highlight_regex(r"`[^`]*`", "cyan")
    return prose


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def new_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)
