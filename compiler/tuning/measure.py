"""On the device: checks and times candidates. A candidate may crash or hang the process, so call these in a child."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from compiler.common.diagnostic import DiagnosticError
from compiler.reference.compare import judge
from compiler.results.bundle import Bundle
from compiler.results.search import Measurement
from compiler.runtime.devices import open_device
from compiler.runtime.jit import JitEntry
from compiler.runtime.loaded import LoadedProgram
from compiler.runtime.timing import repeat_calls

_CALLS = 12
_SECONDS = 0.15  # of timed calls, for one trial
_ROUNDS = 15
_REMATCH_SECONDS = 4.0
_DISPUTE_SECONDS = 6.0


def with_answers(default: Bundle) -> Bundle:
    """Where the task is too large for the reference, candidates are held to the default schedule's outputs."""
    if default.expected:
        return default
    with _loaded(default) as program:
        program.call()
        return replace(default, expected=program.read_outputs())


def measure(candidate: Bundle, default: Bundle) -> Measurement:
    """`default` has its answers. A time counts only once the outputs are right."""
    try:
        with _loaded(candidate) as program:
            program.call()
            outputs = program.read_outputs()
            check, _, complaints = judge(outputs, default.expected, default.slack, default.program.unchecked_reason)
            if check.verdict == "differs" and default.program.original:
                from compiler.disputes import settle  # only now, since it needs the IR

                check, _, complaints = settle(outputs, default, _DISPUTE_SECONDS)
            if check.verdict != "matches":
                return Measurement("wrong", None, complaints[0].message if complaints else check.reason)
            return Measurement("ok", min(call.ms for call in repeat_calls(program.call_afresh, _CALLS, _SECONDS)))
    except DiagnosticError as error:
        return failure(error)


def failure(error: DiagnosticError) -> Measurement:
    """A fault of the configuration is raised again. Every trial would meet it, and it is to be reported once."""
    if error.diagnostic.code in ("foreign-host", "no-device"):
        raise error
    return Measurement("failed", None, error.diagnostic.message)


def rematch(challenger: Bundle, default: Bundle) -> list[tuple[float, float]]:
    """The times of both in each round. They take turns, so whatever else the machine is doing slows both alike."""
    with ExitStack() as stack:
        programs = [stack.enter_context(_loaded(bundle)) for bundle in (challenger, default)]
        for program in programs:
            program.call()
        rounds: list[tuple[float, float]] = []
        deadline = time.perf_counter() + _REMATCH_SECONDS
        while len(rounds) < 7 or (len(rounds) < _ROUNDS and time.perf_counter() < deadline):
            order = programs if len(rounds) % 2 else programs[::-1]
            times = {id(each): min(call.ms for call in repeat_calls(each.call_afresh, 4, 0.03)) for each in order}
            rounds.append((times[id(programs[0])], times[id(programs[1])]))
        return rounds


@contextmanager
def _loaded(bundle: Bundle) -> Iterator[LoadedProgram]:
    device = open_device(bundle.program.device)
    with closing(JitEntry(bundle.program)) as entry:
        device.build(bundle.program.opencl, bundle.program.opencl_origins)
        with closing(LoadedProgram(bundle, entry, device)) as program:
            yield program
