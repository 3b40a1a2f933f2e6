"""Measures what a search gains over the default schedule, and what learning gains over chance."""

from __future__ import annotations

import math
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.common import parse_options, progress, save
from benchmarks.results import Table, Target, shown, target_table
from compiler.compile import compile_request
from compiler.job.choose import choose_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Run, Tune
from compiler.job.submission import Submission
from compiler.job.tuning import Choice, Task, TuningRecord, device_key
from compiler.results.bundle import Bundle
from compiler.results.search import Measurement
from compiler.runtime.devices import list_devices
from compiler.runtime.host import processor_name, this_host
from compiler.tuning.candidates import compile_candidate
from compiler.tuning.extract import find_tasks
from compiler.tuning.measure import measure, rematch, with_answers
from compiler.tuning.search import History, next_batch, verdict_of_rematch, verdict_without_rematch
from examples.workloads import build

TRIALS = 64
GAINS = [("matmul512", "generic-gpu"), ("conv3x3", "generic-gpu"), ("matmul512", "device"), ("lenet", "device")]
# The guide's settings were chosen on matmul512 and conv3x3, so it is judged on others.
COMPARED = [
    ("depthwise3x3", "device"),
    ("dense_relu", "device"),
    ("transformer", "device"),
    ("transformer", "generic-gpu"),
]
COMPARED_TRIALS = 48
SEEDS = 5

Findings = tuple[Table, list[Target]]


class Workload:
    """Searches in this process. A choice is measured once, so searches that try the same one see the same time."""

    def __init__(self, name: str, profile: str, machine: Machine, folder: Path) -> None:
        self.machine, self.options = machine, Options(profile=profile)
        self.program = save(build(name), folder)[0].read_bytes()
        self.tasks = find_tasks(Tune(Submission(self.program, self.options)), machine)[1]
        self.defaults = {task.kernel: with_answers(self._bundle(task, None)) for task in self.tasks}
        self._measured: dict[tuple[str, str], Measurement] = {}

    def history(self, tasks: list[Task]) -> History:
        """With only the default schedules measured."""
        history = History(tasks, [], device_key(self.machine, self.options))
        for task in tasks:
            self._try(history, task, None)
        return history

    def trials(self, history: History, budget: int, seed: int, *, guided: bool = True) -> Iterator[TuningRecord]:
        while batch := next_batch(history, budget, seed, guided=guided):
            task, choices = batch
            yield from (self._try(history, task, choice) for choice in choices)

    def records(self, history: History) -> str:
        def verdict(task: Task) -> str:
            if settled := verdict_without_rematch(history, task):
                return settled.as_line()
            rounds = rematch(self._bundle(task, history.best(task).choice), self.defaults[task.kernel])
            return verdict_of_rematch(history, task, rounds).as_line()

        return "".join(map(verdict, self.tasks))

    def whole_times(self, records: str) -> tuple[float, float]:
        """Of the whole workload, tuned and by default, taking turns. Both are checked against the reference."""
        tuned, default = (
            compile_request(Run(Submission(self.program, self.options.replace(records=each))), self.machine).bundle
            for each in (records, "")
        )
        for bundle in (tuned, default):
            assert measure(bundle, bundle).outcome == "ok", "an output differs from the reference's"
        return tuple(map(statistics.median, zip(*rematch(tuned, default), strict=True)))

    def _try(self, history: History, task: Task, choice: Choice | None) -> TuningRecord:
        outcome, ms, detail, _ = self._measure(task, choice)
        history.add(record := history.record(task, choice, outcome=outcome, ms=ms, detail=detail))
        return record

    def _bundle(self, task: Task, choice: Choice | None) -> Bundle | None:
        return compile_candidate(task, choice, self.options, self.machine).bundle

    def _measure(self, task: Task, choice: Choice | None) -> Measurement:
        if (key := (task.kernel, str(choice))) not in self._measured:
            bundle = self._bundle(task, choice) if choice else self.defaults[task.kernel]
            self._measured[key] = measure(bundle, self.defaults[task.kernel]) if bundle else Measurement("refused")
        return self._measured[key]


def gains(workload: Callable[[str, str], Workload]) -> Findings:
    rows, targets = [], []
    for name, profile in GAINS:
        searched = workload(name, profile)
        history = searched.history(searched.tasks)
        failures = sum(each.outcome != "ok" for each in searched.trials(history, TRIALS, seed=0))
        records = searched.records(history)
        tuned, default = searched.whole_times(records)
        kept = records.count('"choice"')
        rows.append(
            [f"{name}, {profile}", shown(default), shown(tuned), f"{kept} of {len(searched.tasks)}", str(failures)]
        )
        if kept:  # otherwise the two are one program
            least = 1.5 if profile == "generic-gpu" else 1
            targets.append(Target(f"Default / tuned, {name}, {profile}", default / tuned, "at least", least))
        elif profile == "generic-gpu":
            targets.append(Target(f"Default / tuned, {name}, {profile}", 1, "at least", 1.5))
        progress(rows[-1])
    return Table([f"{TRIALS} trials", "default, ms", "tuned, ms", "kernels changed", "failed trials"], rows), targets


def guidance(workload: Callable[[str, str], Workload]) -> Findings:
    """How many trials a guided search takes to do as well as a random one, on each workload's largest space."""
    rows, needed = [], []
    for name, profile in COMPARED:
        searched = workload(name, profile)
        task = max(searched.tasks, key=lambda each: len(each.choices))
        counts = [_trials_to_equal_chance(searched, task, seed) for seed in range(SEEDS)]
        needed += counts
        ratio = shown(COMPARED_TRIALS / statistics.median(counts), "x")
        listed = [str(each) if each <= COMPARED_TRIALS else "more" for each in counts]
        rows.append([f"{name}, {profile}", str(len(task.choices)), *listed, ratio])
        progress(rows[-1])
    header = [f"Guided trials to equal {COMPARED_TRIALS} random", "choices", *(f"seed {n}" for n in range(SEEDS))]
    target = Target("Random / guided trials, median of all", COMPARED_TRIALS / statistics.median(needed), "at least", 3)
    return Table([*header, "random / median"], rows), [target]


def _trials_to_equal_chance(searched: Workload, task: Task, seed: int) -> float:
    by_chance = searched.trials(searched.history([task]), COMPARED_TRIALS, seed, guided=False)
    best = min(each.ms for each in by_chance if each.ms)
    guided = searched.trials(searched.history([task]), COMPARED_TRIALS, seed)
    return next((count for count, each in enumerate(guided, 1) if each.ms and each.ms <= best), math.inf)


SECTIONS = {"gains": gains, "guidance": guidance}


def main() -> None:
    options = parse_options(__doc__, "section", SECTIONS, rounds=1)
    device = choose_device(list_devices(), options.device)
    print(f"{processor_name()}. OpenCL device: {device.name} ({device.kind}), driver {device.driver}.\n", flush=True)
    made: dict[tuple[str, str], Workload] = {}
    targets = []
    with tempfile.TemporaryDirectory() as folder:

        def workload(name: str, profile: str) -> Workload:
            if (name, profile) not in made:
                made[name, profile] = Workload(name, profile, Machine(host=this_host(), device=device), Path(folder))
            return made[name, profile]

        for name in options.names:
            table, found = SECTIONS[name](workload)
            print(table.text(markdown=options.markdown), flush=True)
            targets += found
    print(target_table(targets).text(markdown=options.markdown))


if __name__ == "__main__":
    main()
