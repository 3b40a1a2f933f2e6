"""What every real report and trace obeys, and the views rely on. Anyone can write a repro file, so it is checked."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sized
from itertools import pairwise

from compiler.common.arrays import unpack_arrays
from compiler.common.diagnostic import DiagnosticError
from compiler.common.files import is_uncompressed
from compiler.common.number_types import is_numeric
from compiler.results.diagram import Diagram
from compiler.results.lifetimes import Lifetimes
from compiler.results.memory_behaviour import MemoryBehaviour
from compiler.results.report import Report
from compiler.results.search import Tuning
from compiler.results.timeline import Timeline
from compiler.results.trace import Launch, Listing, Trace
from compiler.stored.link import Link, UnreadableLink

MAX_PASSES = 500
MAX_RESULTS = 12  # of one script
MAX_MODULE_CHARACTERS = 128 * 2**20  # a small file can name one listing a million times
MAX_TRACE_CHARACTERS = 1024 * 2**20  # of all passes' modules together

_ANY_SIZE = {"max_abs_error", "value", "fix_options"}  # the program's own numbers, which are printed and never drawn
_SIGNED = {"start_ms", "end_ms", "addresses"}  # a faulty kernel may ask for what lies before its buffer
_SMALLEST, _LARGEST = 1e-30, 1e60  # a product or a quotient of a few such numbers is still an ordinary float
_CONVENTIONS = range(3)
_MOST_IN_A_WARP = 256  # work-items, banks, or bytes in one piece

_Claims = Iterator[tuple[bool, str]]  # each with what is wrong if it is false. One may rely on those before it


def check_soundness(link: Link) -> None:
    for holds, fault in _claims(link):
        if not holds:
            raise UnreadableLink(f"No lowerlab wrote this repro file: {fault}. Download it again from its link.")


def _claims(link: Link) -> _Claims:
    if peaks := link.manifest.peaks:
        yield from _numbers(peaks.model_dump(), "peaks")
        yield peaks.gflops > 0 and peaks.gigabytes_per_second > 0, "a peak of the device is zero"
    yield from _result(link.report, link.trace)
    run, earlier = link.report.script_run, link.trace.earlier if link.trace else []
    titles = run.results if run else []
    yield len(earlier) == max(0, len(titles) - 1) < MAX_RESULTS, "its script's results and their titles do not pair up"
    yield not run or run.number == len(titles), "its script's last result is not the one on show"
    for number, each in enumerate(earlier, 1):
        is_sibling = run and each.report.script_run == run.replace(number=number)
        yield bool(is_sibling) and not each.trace.earlier, "a result is of another script"
        yield each.trace.source_functions is not None, "a result is of an older format than its link"
        yield from _result(each.report, each.trace)
    if (outputs := link.part("outputs")) is not None:
        yield _are_plain_arrays(outputs), "its outputs are not uncompressed arrays of numbers"


def _result(report: Report, trace: Trace | None) -> _Claims:
    yield from _numbers(report.model_dump(), "report")
    yield len(report.passes) <= MAX_PASSES, f"it has over {MAX_PASSES} passes"
    yield all(re.fullmatch(r"[\w.]{1,100}", each.name) for each in report.passes), "a pass has an impossible name"
    for kernel in report.timings.kernels:
        yield kernel.launches > 0 and (kernel.ms > 0 or not kernel.gflops), "a kernel has a speed but was never run"
        yield max(len(kernel.groups), len(kernel.group_size)) <= 3, "a kernel's grid has over three axes"
        rates = ((kernel.gflops, kernel.flops), (kernel.gigabytes_per_second, kernel.bytes))
        yield all(rate is None or count is not None for rate, count in rates), "a kernel has a speed but no work"
    yield all(all(output.top) for output in report.outputs), "an output has a row with no scores"
    if report.timeline:
        yield bool(report.device or not report.timeline.steps), "it ran on no device"
        yield from _timeline(report.timeline)
    if report.lifetimes:
        yield from _lifetimes(report.lifetimes)
    if report.tuning:
        yield from _tuning(report.tuning)
    if report.memory_behaviour:
        yield from _memory_behaviour(report.memory_behaviour)
    if trace:
        yield from _trace(trace, report)


def _numbers(value: object, name: str) -> _Claims:
    """All that are within `value`. `name` is that of the nearest field."""
    match value:
        case float() if name in _ANY_SIZE:
            yield math.isfinite(value), f"`{name}` is not finite"
        case int() | float() if value:
            size = abs(value) if name in _SIGNED else value
            yield _SMALLEST < size < _LARGEST, f"`{name}` is negative or out of all proportion"
        case dict() if name not in _ANY_SIZE:
            for field, each in value.items():
                yield from _numbers(each, field[:40])
        case list():
            for each in value:
                yield from _numbers(each, name)


def _timeline(timeline: Timeline) -> _Claims:
    spans = [span for step in timeline.steps for span in (step, step.command) if span]
    yield all(span.start_ms <= span.end_ms for span in spans), "a step of the timeline ends before it starts"
    recorded = {step.phase for step in timeline.steps if step.kind != "wait"}
    yield not timeline.steps or recorded >= set(timeline.omitted), "the timeline cuts short a phase that it lacks"


def _lifetimes(lifetimes: Lifetimes) -> _Claims:
    tenants = (tenant for plan in lifetimes.memories for each in plan.allocations for tenant in each.tenants)
    uses = (use for tenant in tenants for use in (tenant.first, tenant.last))
    yield not lifetimes.moments or _index(uses, lifetimes.moments), "a tensor is used at a moment that is not there"


def _tuning(tuning: Tuning) -> _Claims:
    yield _index((trial.task for trial in tuning.trials), tuning.tasks), "a trial is of a kernel that is not there"
    yield all(task.calls > 0 for task in tuning.tasks), "a tuned kernel is never called"
    times = [*(trial.ms for trial in tuning.trials), *(ms for t in tuning.tasks for ms in (t.default_ms, t.best_ms))]
    yield 0 not in times, "a trial took no time"
    decisions = (name for trial in tuning.trials for name in trial.choice.decisions)
    yield all(name.split() == [name] for name in decisions), "a trial has a decision with an impossible name"


def _memory_behaviour(behaviour: MemoryBehaviour) -> _Claims:
    sizes = (behaviour.warp_size, behaviour.transaction_bytes, behaviour.banks)
    yield all(0 < size <= _MOST_IN_A_WARP for size in sizes), "its memory was counted for an impossible GPU"
    for access in (each for kernel in behaviour.kernels for each in kernel.accesses):
        is_possible = 0 < access.item_bytes <= _MOST_IN_A_WARP and len(access.addresses) <= behaviour.warp_size
        yield is_possible, "a warp makes an impossible request"


def _trace(trace: Trace, report: Report) -> _Claims:
    yield len(trace.stages) <= len(report.passes), "its trace has passes that its report lacks"
    lengths = []
    for stage in trace.stages:
        stepped = [index for step in stage.steps for index in (step.before, step.after)]
        yield _index([*stage.parts, *stepped], trace.listings), "a pass names a listing that is not there"
        yield len(stage.remark_places) in (0, len(stage.remarks)), "a pass's remarks and their places do not pair up"
        yield len(stage.target_side) == 1, "a pass has an impossible side"
        lengths.append(sum(len(trace.listings[part].text) + 1 for part in stage.parts))
        yield lengths[-1] <= MAX_MODULE_CHARACTERS, f"a pass's text is over {MAX_MODULE_CHARACTERS >> 20} MB"
    yield sum(lengths) <= MAX_TRACE_CHARACTERS, f"its passes' text is over {MAX_TRACE_CHARACTERS >> 20:,} MB"
    for listing in trace.listings:
        yield from _listing(listing)
    yield bool(trace.stages) or not (trace.source_origins or trace.kernel_parameters), "it has code but no passes"
    for language, source in report.sources:
        edges = [-1, *(each.line for each in trace.functions_in(language)), source.count("\n") + 1]
        yield all(a < b for a, b in pairwise(edges)), "a function of a source begins at an impossible line"
    if trace.kernel_parameters:
        yield from _launches(trace)
    if trace.graph:
        yield from _graph(trace.graph)


def _listing(listing: Listing) -> _Claims:
    yield listing.text.count("\n") == len(listing.origins), "a listing's lines and their origins do not pair up"
    yield listing.convention in _CONVENTIONS, "a function has an unknown calling convention"
    lines = [*listing.rules, *listing.calls, *(launch.line for launch in listing.launches)]
    yield _index(lines, listing.origins), "a listing names a line that it lacks"


def _launches(trace: Trace) -> _Claims:
    listings = [trace.listings[part] for part in trace.stages[-1].parts]
    defined = {each.name for each in trace.functions_in("opencl")}
    kernels = defined.intersection(trace.kernel_parameters, (listing.function for listing in listings))
    for launch in (launch for listing in listings for launch in listing.launches):
        yield launch.kernel in kernels, "it launches a kernel that is not there"
        yield len(launch.arguments) <= len(trace.kernel_parameters[launch.kernel]), "a launch has too many arguments"
        yield _is_grid(launch), "a launch has an impossible grid"


def _is_grid(launch: Launch) -> bool:
    numbers = filter(str.isdecimal, [*launch.groups, *launch.group_size])
    return max(len(launch.groups), len(launch.group_size)) <= 3 and all(len(number) < 40 for number in numbers)


def _graph(graph: Diagram) -> _Claims:
    ends = (end for arrow in graph.arrows for end in (arrow.source, arrow.target))
    yield _index(ends, graph.boxes), "an arrow of the graph ends at no box"
    yield _index((box.branch for box in graph.boxes if box.branch is not None), graph.branches), "a box is in no branch"
    for number, branch in enumerate(graph.branches):
        yield branch.parent is None or 0 <= branch.parent < number, "a branch of the graph lies within itself"


def _are_plain_arrays(outputs: bytes) -> bool:
    try:
        return is_uncompressed(outputs) and all(is_numeric(each.dtype) for each in unpack_arrays(outputs).values())
    except DiagnosticError:
        return False


def _index(indexes: Iterable[int], items: Sized) -> bool:
    return all(0 <= index < len(items) for index in indexes)
