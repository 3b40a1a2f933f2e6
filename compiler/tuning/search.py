"""Decides what to try next, from the records alone. So a search that was stopped resumes exactly where it was."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.job.tuning import Choice, Task, TuningRecord
from compiler.tuning.guide import most_promising

BATCH = 4
_TRUSTING_TRIALS = 16  # of a task. After these, one in each batch is left to chance, in case the guide is wrong
_LEAST_GAIN = 1.03
_CHANCE = 0.05  # that a schedule which is no faster wins its rematch


class History:
    """What the records say of some tasks on one device."""

    def __init__(self, tasks: Sequence[Task], records: Sequence[TuningRecord], device: str) -> None:
        self.tasks, self.device = tasks, device
        self.records: list[TuningRecord] = []
        self._own: dict[str, list[TuningRecord]] = {task.kernel: [] for task in tasks}
        for record in records:
            self.add(record)

    def add(self, record: TuningRecord) -> None:
        if record.device == self.device and record.kernel in self._own:
            self.records.append(record)
            self._own[record.kernel].append(record)

    def trials(self, task: Task) -> list[TuningRecord]:
        return [each for each in self._own[task.kernel] if each.kind == "trial" and each.choice]

    def default(self, task: Task) -> TuningRecord | None:
        """The default schedule's trial. It is not counted against the budget."""
        return next((each for each in self._own[task.kernel][::-1] if each.kind == "trial" and not each.choice), None)

    def best(self, task: Task) -> TuningRecord | None:
        return min((each for each in self.trials(task) if each.ms), key=lambda each: each.ms or 0, default=None)

    def verdict(self, task: Task) -> TuningRecord | None:
        """Only one that no trial has followed."""
        last = self._own[task.kernel][-1:]
        return last[0] if last and last[0].kind == "verdict" else None

    @property
    def spent(self) -> int:
        return sum(len(self.trials(task)) for task in self.tasks)

    def record(self, task: Task, choice: Choice | None, **fields: Any) -> TuningRecord:
        fields = {"kind": "trial", "kernel": task.kernel, "device": self.device, "name": task.name} | fields
        return TuningRecord(choice=choice, **fields)


def next_batch(
    history: History,
    budget: int,
    seed: int,
    *,
    guided: bool = True,
    size: int = BATCH,
    whole: Callable[[Task], Task] = lambda task: task,
) -> tuple[Task, list[Choice]] | None:
    """None once the budget is spent, or every choice has been tried. Each task's default must have been measured.

    A task's share of the trials is its share of the program's time, as that stands after the trials so far.
    Choices are slow to load, so the history's tasks may come without them if `whole` supplies them.
    """

    def claim(task: Task) -> float:
        times = [each.ms for each in (history.default(task), history.best(task)) if each and each.ms]
        return task.calls * min(times) / (len(history.trials(task)) + BATCH)

    measured = [task for task in history.tasks if (default := history.default(task)) and default.ms]
    for task in map(whole, sorted(measured, key=claim, reverse=True)) if history.spent < budget else ():
        tried, numbers = history.trials(task), {str(choice): number for number, choice in enumerate(task.choices)}
        times = {numbers[str(each.choice)]: each.ms for each in tried if str(each.choice) in numbers}
        if untried := [number for number in numbers.values() if number not in times]:
            random = np.random.default_rng([seed, len(tried)])
            count = min(size, budget - history.spent, len(untried))
            chosen = random.choice(untried, count, replace=False).tolist()
            if guided:
                trusted = count if len(tried) < _TRUSTING_TRIALS else count - 1
                chosen = list(dict.fromkeys([*most_promising(task, times, random)[:trusted], *chosen]))[:count]
            return task, [task.choices[number] for number in chosen]
    return None


def verdict_without_rematch(history: History, task: Task) -> TuningRecord | None:
    """The default stays if nothing challenges it. None if something does."""
    default, best, trials = history.default(task), history.best(task), history.trials(task)
    if default is None or default.ms is None:
        why = f"The default schedule could not be measured: {default.detail if default else 'it was not tried.'}"
    elif not trials:
        why = "It had no trial: the budget went to kernels that take more of the time."
    elif best is None or best.ms is None:
        outcomes = ", ".join(
            f"{[each.outcome for each in trials].count(kind)} {kind}"
            for kind in dict.fromkeys(each.outcome for each in trials)
        )
        why = f"No trial succeeded ({outcomes}). The first said: {trials[0].detail}"
    elif best.ms > default.ms * 1.1:  # the two were measured at different times, so a near miss gets its rematch
        why = "No trial was faster than the default schedule."
    else:
        return None
    return history.record(task, None, kind="verdict", detail=why)


def verdict_of_rematch(history: History, task: Task, rounds: Sequence[tuple[float, float]]) -> TuningRecord:
    """The challenger has to be faster by a margin, and in more rounds than luck would explain."""
    best = history.best(task)
    assert best is not None
    ms, default_ms = (statistics.median(times) for times in zip(*rounds, strict=True))
    wins = sum(ours < theirs for ours, theirs in rounds)
    by_luck = sum(math.comb(len(rounds), count) for count in range(wins, len(rounds) + 1)) / 2 ** len(rounds)
    score = f"won {wins} of {len(rounds)} rounds against the default schedule"
    if by_luck <= _CHANCE and default_ms >= ms * _LEAST_GAIN:
        return history.record(task, best.choice, kind="verdict", ms=ms, default_ms=default_ms, detail=f"It {score}.")
    why = f"The best trial {score}, at {default_ms / ms:.2f} times its speed. That is no sure gain."
    return history.record(task, None, kind="verdict", ms=default_ms, default_ms=default_ms, detail=why)
