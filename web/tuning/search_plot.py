"""A search's progress as times, and as the geometry that `tuning/_plot.html` draws."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from compiler.results.search import Trial, Tuning
from web.results.formatting import duration
from web.results.roofline import LogAxis, Spot

WIDTH, HEIGHT = 720, 270
LEFT, RIGHT, TOP, BOTTOM = 54, WIDTH - 74, 24, HEIGHT - 38
FAILURES_AT = 12  # above the scale, since a failed trial has no time

_MOST_TICKS = 10
_MARGIN = 1.35  # a factor, above the slowest time and below the fastest
_LABEL_HEIGHT = 16
_ROUND_NUMBERS = [(1,), (1, 2, 5), (1, 1.5, 2, 3, 5, 7), (1, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)]


@dataclass(frozen=True)
class PlottedTrial:
    trial: Trial
    ms: float | None  # with this trial's schedule, and any other kernel at its best so far
    is_new_best: bool


@dataclass(frozen=True)
class SearchProgress:
    default_ms: float
    results: list[PlottedTrial]

    @property
    def best_ms(self) -> float:
        return min((each.ms for each in self.results if each.ms and each.is_new_best), default=self.default_ms)


@dataclass(frozen=True)
class Plot:
    trial_ticks: list[tuple[str, float]]
    time_ticks: list[tuple[str, float]]
    points: list[tuple[PlottedTrial, Spot]]
    radius: float
    default_y: float
    best_line: list[Spot]  # a staircase, from the default to the last trial
    best_label_y: float


def progress_of(tuning: Tuning, chosen: int | None) -> SearchProgress | None:
    """Of one call of task `chosen`, or of all calls of all tasks. None until a default schedule has been timed."""
    calls = {index: task.calls for index, task in enumerate(tuning.tasks)} if chosen is None else {chosen: 1}
    best = {index: ms for index in calls if (ms := tuning.tasks[index].default_ms)}
    if not best:
        return None

    def total(times: dict[int, float]) -> float:
        return sum(calls[index] * ms for index, ms in times.items())

    default_ms, results = total(best), []
    for trial in (each for each in tuning.trials if each.task in best):
        if trial.ms is None:
            results.append(PlottedTrial(trial, None, is_new_best=False))
        else:
            results.append(PlottedTrial(trial, total(best | {trial.task: trial.ms}), trial.ms < best[trial.task]))
            best[trial.task] = min(best[trial.task], trial.ms)
    return SearchProgress(default_ms, results)


def draw_progress(progress: SearchProgress, budget: int) -> Plot:
    """The axis of trials spans the whole budget, so that points stay where they are as others arrive."""
    last = max([budget, 1, *(each.trial.number for each in progress.results)])
    times = [progress.default_ms, *(each.ms for each in progress.results if each.ms)]
    up = LogAxis(math.log10(min(times) / _MARGIN), math.log10(max(times) * _MARGIN), BOTTOM, TOP)

    def across(number: int) -> float:
        return round(LEFT + number / last * (RIGHT - LEFT), 1)

    points = [
        (each, Spot(across(each.trial.number), up.place(each.ms) if each.ms else FAILURES_AT))
        for each in progress.results
    ]
    default_y = up.place(progress.default_ms)
    line = [Spot(LEFT, default_y)]
    for result, at in points:
        if result.is_new_best:
            line += [Spot(at.x, line[-1].y), at]
    if points:
        line.append(Spot(points[-1][1].x, line[-1].y))
    return Plot(
        trial_ticks=[(f"{number:,}", across(number)) for number in range(0, last + 1, _stride(last))],
        time_ticks=[(_short(duration(ms)), up.place(ms)) for ms in _round_times(up)],
        points=points,
        radius=4 if last <= 128 else 2.5,
        default_y=default_y,
        best_line=line,
        best_label_y=max(line[-1].y, default_y + _LABEL_HEIGHT),
    )


def _short(time: str) -> str:
    """Without the zeros that a round number needs only to show its precision."""
    number, unit = time.split()
    return f"{float(number):g} {unit}"


def _stride(last: int) -> int:
    strides: Iterator[int] = (step * 10**power for power in count() for step in (1, 2, 5))
    return next(stride for stride in strides if last <= stride * _MOST_TICKS)


def _round_times(axis: LogAxis) -> list[float]:
    """The roundest times that give the axis three marks."""
    for steps in _ROUND_NUMBERS:
        powers = range(math.floor(axis.low), math.ceil(axis.high))
        candidates = (step * 10.0**power for power in powers for step in steps)
        if len(times := [ms for ms in candidates if axis.low <= math.log10(ms) <= axis.high]) >= 3:
            break
    return times
