"""How a search stands: the `tuning` section of a report. Most of it follows from the records."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from compiler.common.record import Record
from compiler.job.tuning import Choice, Outcome

Milliseconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Measurement(NamedTuple):
    outcome: Outcome
    ms: Milliseconds | None = None
    detail: str = ""
    rounds: tuple[tuple[Milliseconds, Milliseconds], ...] = ()  # of a rematch: the challenger's time and the default's


class ShownSchedule(Record):
    choice: Choice | None = None  # None for the default schedule
    text: str  # the scheduled loop function
    steps: list[str]  # its primitives, as a user would write them


class TaskSummary(Record):
    """Times are of one call. Once there is a verdict they are its rematch's, if it had one."""

    kernel: str
    name: str
    calls: int
    choices: int  # the size of its search space
    trials: int = 0
    default_ms: float | None = None
    best_ms: float | None = None  # never above `default_ms`
    best: Choice | None = None  # None while, or because, nothing beats the default
    verdict: Literal["pending", "faster", "default"] = "pending"
    detail: str = ""  # a sentence that backs the verdict
    default_schedule: ShownSchedule | None = None
    best_schedule: ShownSchedule | None = None  # of `best`; it follows a new best within a batch


class Trial(Record):
    number: int  # from 1
    task: int  # an index into `Tuning.tasks`
    choice: Choice
    outcome: Outcome
    ms: float | None = None
    detail: str = ""
    best_total_ms: float | None = None  # all calls of all tasks, each at its best time up to this trial


class Tuning(Record):
    search: Literal["guided", "random"]
    budget: int
    spent: int = 0  # like `trials`, this counts those in the records that were submitted
    resumed: int = 0  # how many of them those were
    tasks: list[TaskSummary] = []
    trials: list[Trial] = []
    default_total_ms: float | None = None  # all calls of all tasks, as measured before the trials
    records: str = ""  # those that were submitted, then this search's; it only ever grows
