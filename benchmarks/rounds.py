"""Times one model through several contenders that take turns, and holds the ratios of such times to their targets."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.common import progress
from benchmarks.contenders.process import ONNX_RUNTIME, OURS, OURS_ON_LLVM, TINYGRAD, TVM, Failed, Process
from benchmarks.results import Figure, Table, Target, fastest, geometric_mean, judged, ratio, shown
from compiler.common.arrays import Array

TURN_SECONDS = 0.1

Times = Mapping[str, Figure]  # in ms, by contender
Ratio = Callable[[Times], float]


def measure(
    processes: Mapping[str, Process], models: Mapping[str, Path], inputs: dict[str, Array], rounds: int
) -> Times:
    """`models` has each contender's file. The outputs are read last, so that what is checked is what was timed."""
    running = dict(processes)

    def ask(name: str, method: str, *arguments: Any) -> Any:
        try:
            return processes[name].ask(method, *arguments)
        except Failed as error:
            if name == ONNX_RUNTIME:
                raise  # no output could be checked
            progress(error)
            del running[name]

    with ThreadPoolExecutor(len(processes)) as pool:  # compiling is not timed, so all may do it at once
        list(pool.map(lambda name: ask(name, "warm_up", models[name], inputs), processes))
    turns = [{name: ask(name, "take_turn", TURN_SECONDS) for name in list(running)} for _ in range(rounds)]
    outputs = {name: ask(name, "output") for name in list(running)}
    times = {name: judged(min(turn[name] for turn in turns), outputs[name], outputs[ONNX_RUNTIME]) for name in running}
    return {name: times.get(name, "failed") for name in processes}


def against(ours: str, theirs: str) -> Ratio:
    return lambda times: ratio(times[ours], times[theirs])


def slowdown(times: Times) -> float:
    """lowerlab's time over that of the faster of tinygrad and TVM."""
    return ratio(times[OURS], fastest([times[TINYGRAD], times[TVM]]))


CPU_RATIOS = {
    "lowerlab / faster peer": slowdown,
    "lowerlab / ONNX Runtime": against(OURS, ONNX_RUNTIME),
    "llvm / ONNX Runtime": against(OURS_ON_LLVM, ONNX_RUNTIME),
}


def time_table(title: str, results: Mapping[str, Times], ratios: Mapping[str, Ratio]) -> Table:
    rows = [
        [name, *map(shown, times.values()), *(shown(find(times), "x") for find in ratios.values())]
        for name, times in results.items()
    ]
    return Table([title, *next(iter(results.values())), *ratios], rows)


def mean_target(what: str, find: Ratio, results: Mapping[str, Times], bound: float) -> Target:
    mean = geometric_mean(map(find, results.values()))
    return Target(f"{what}, geometric mean of {len(results)}", mean, "at most", bound)


def worst_target(what: str, find: Ratio, results: Mapping[str, Times], bound: float) -> Target:
    ratios = {name: find(times) for name, times in results.items()}
    worst = max(ratios, key=lambda name: math.inf if math.isnan(ratios[name]) else ratios[name])
    return Target(f"{what}, at worst ({worst})", ratios[worst], "at most", bound)
