"""Measures compiling beside the peers, and how much memory a job takes. Imports are left out of every time."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from benchmarks.common import describe_setting, parse_options, progress, run_command, save
from benchmarks.contenders.process import ONNX_RUNTIME, OURS, ROOT, TINYGRAD, TVM, Failed, Process
from benchmarks.playground import serve
from benchmarks.results import Figure, Table, Target, fastest, judged, ratio, shown, target_table
from examples.workloads import Graph, build

MODELS = ("mlp", "lenet", "resnet18")
FEW_LAYERS = 10
MEGABYTE = 1e6

Findings = tuple[Table, list[Target]]


@dataclass(frozen=True)
class Setting:
    folder: Path
    device: str | None
    rounds: int

    def fresh_process(self, name: str) -> Process:
        """With empty caches."""
        return Process(name, self.device, Path(tempfile.mkdtemp(dir=self.folder)))

    def ask_afresh(self, name: str, method: str, *arguments: Any) -> Any:
        with self.fresh_process(name) as process:
            return process.ask(method, *arguments)


def passes(setting: Setting) -> Findings:
    """From a model's file to its sources, with the IR printed after every pass.

    A process's first compilation also starts its libraries up. A worker has done that before any job arrives.
    """

    def twice(name: str, model: Path, other: Path) -> tuple[float, float]:
        with setting.fresh_process(name) as process:
            first, _ = process.ask("print_passes", model)
        with setting.fresh_process(name) as process:
            process.ask("print_passes", other)
            return first, process.ask("print_passes", model)[0]

    rows, targets = [], []
    other, _ = save(build("conv3x3"), setting.folder)
    for name in MODELS:
        model, _ = save(build(name), setting.folder)
        rounds = [[*twice(OURS, model, other), *twice(TVM, model, other)] for _ in range(setting.rounds)]
        best = [min(times) for times in zip(*rounds, strict=True)]
        rows.append([name, *map(shown, best)])
        for when, ours, theirs in zip(("first in its process", "after another"), best[:2], best[2:], strict=True):
            targets.append(Target(f"Sources and passes, TVM / lowerlab, {name}, {when}", theirs / ours, "at least", 2))
    header = [f"{name}, {when}" for name in (OURS, TVM) for when in ("first", "after another")]
    return Table(["Sources and passes, s", *header], rows), targets


def cold(setting: Setting) -> Findings:
    """From a model's file to its first output. Only lowerlab also checks that against a reference."""
    rows, targets = [], []
    for name in MODELS:
        model, inputs = save(build(name), setting.folder)
        _, expected = setting.ask_afresh(ONNX_RUNTIME, "first_result", model, inputs)
        rounds = []
        for _ in range(setting.rounds):
            *ours, output = setting.ask_afresh(OURS, "checked_first_result", model, inputs)
            answers = [(seconds, output) for seconds in ours]
            answers += [setting.ask_afresh(peer, "first_result", model, inputs) for peer in (TINYGRAD, TVM)]
            rounds.append([judged(*answer, expected) for answer in answers])
        figures: list[Figure] = ["WRONG" if "WRONG" in each else fastest(each) for each in zip(*rounds, strict=True)]
        checked, unchecked, *peers = figures
        rows.append([name, *map(shown, figures)])
        for ours, seconds in (("lowerlab", checked), ("lowerlab less its check", unchecked)):
            targets.append(Target(f"Cold, faster peer / {ours}, {name}", ratio(fastest(peers), seconds), "at least", 1))
    return Table(["Cold to first result, s", OURS, "less its check", TINYGRAD, TVM], rows), targets


def repeat(setting: Setting) -> Findings:
    """The same job three times: new, repeated, and repeated with the request to time it afresh."""
    source = _example("mlp.py")
    with serve(setting.device) as playground:
        new, again, afresh = (playground.time_job(source, fresh=fresh) for fresh in (False, False, True))
    rows = [
        [name, shown(answer.whole_seconds), *("yes" if each else "no" for each in (answer.cached, answer.done_at_once))]
        for name, answer in (("new", new), ("repeated", again), ("afresh", afresh))
    ]
    faults = sum([new.cached, not (again.cached and again.done_at_once), afresh.cached])
    target = Target("Of a new, a repeated and a fresh job, those that misuse the cache", faults, "at most", 0, "")
    return Table(["One job", "s", "marked as cached", "done when first asked"], rows), [target]


def scaling(setting: Setting) -> Findings:
    """Compiling a chain of dense layers, and one with ten times as many."""
    rows, targets = [], []
    kinds: dict[str, Callable[[int], int]] = {
        "equal layers": lambda layer: 32,
        "distinct shapes": lambda layer: 33 + layer // 32 if layer % 2 else 17 + layer // 2 % 16,  # no pair twice
    }
    for kind, width in kinds.items():
        costs = []
        for layers in (FEW_LAYERS, 10 * FEW_LAYERS):
            chain = _chain([width(layer) for layer in range(layers + 1)])
            seconds, size = _compile_cost(setting, chain)
            costs.append((seconds, size))
            rows.append([kind, str(len(chain.graph.node)), shown(seconds), shown(size / MEGABYTE)])
        for what, few, many in zip(("time", "memory"), *costs, strict=True):
            targets.append(
                Target(f"Compile {what} for 10 times the operators, {kind}", ratio(many, few), "at most", 13)
            )
    return Table(["Compiling a chain", "operators", "s", "added peak, MB"], rows), targets


def memory(setting: Setting) -> Findings:
    """The playground's processes while it runs ResNet-18."""
    with serve(setting.device) as playground:
        peaks = playground.peaks_during(build("resnet18").SerializeToString())
    rows = [[role, shown(size / MEGABYTE)] for role, size in peaks.items()]
    target = Target("The largest process, resnet18", max(peaks.values()) / MEGABYTE, "at most", 1500, " MB")
    return Table(["Process, with resnet18", "peak resident, MB"], rows), [target]


def _example(name: str) -> str:
    return (ROOT / "examples" / "programs" / name).read_text()


def _chain(widths: Sequence[int]) -> onnx.ModelProto:
    graph = Graph(f"chain{len(widths)}")
    x = graph.input("x", 8, widths[0])
    for before, after in itertools.pairwise(widths):
        x = graph.op("Relu", graph.dense(x, before, after))
    return graph.model(x)


def _compile_cost(setting: Setting, chain: onnx.ModelProto) -> tuple[float, int]:
    """One layer is compiled first, or what a process does only once would flatter the ratio."""
    (first, _), (model, _) = save(_chain([4, 4]), setting.folder), save(chain, setting.folder)
    costs = []
    for _ in range(setting.rounds):
        with setting.fresh_process(OURS) as process:
            process.ask("compile_cost", first)
            costs.append(process.ask("compile_cost", model))
    return min(costs)


SECTIONS = {section.__name__: section for section in (passes, cold, repeat, scaling, memory)}


def main() -> None:
    options = parse_options(__doc__, "section", SECTIONS, rounds=1)
    with ExitStack() as stack:
        names = (OURS, TINYGRAD, TVM, ONNX_RUNTIME) if {"passes", "cold"} & set(options.names) else (OURS,)
        print(describe_setting({name: stack.enter_context(Process(name, options.device)) for name in names}))
    targets = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names:
            try:
                table, found = SECTIONS[name](Setting(Path(folder), options.device, options.rounds))
            except Failed as error:
                progress(error)
                table, found = Table([name], [["failed"]]), [Target(f"{name}: failed", float("nan"), "at most", 0, "")]
            print(table.text(markdown=options.markdown), flush=True)
            targets += found
    print(target_table(targets).text(markdown=options.markdown))


if __name__ == "__main__":
    run_command(main)
