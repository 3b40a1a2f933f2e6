"""All that a search remembers. The driver keeps nothing else, so any worker can take the next step."""

from __future__ import annotations

from typing import Literal, Protocol

from compiler.common.record import Record
from compiler.job.tuning import Choice, Task
from compiler.results.search import ShownSchedule


class Kernel(Record):
    task: Task  # without its choices, which can be megabytes
    choices: int
    is_compiled: bool = False  # whether its default schedule has been, with or without success
    default_bundle: str | None = None
    default_schedule: ShownSchedule | None = None
    best_schedule: ShownSchedule | None = None


class State(Record):
    """Large values here and below are names of blobs."""

    tasks: str  # whole, as JSON Lines
    kernels: list[Kernel]


class Attempt(Record):
    kind: Literal["default", "trial", "rematch"]
    kernel: int  # an index into `State.kernels`
    choice: Choice | None = None
    bundle: str | None = None  # None for the default's own


class TunedProgram(Record):
    bundle: str
    report: str
    trace: str


class Batch(Record):
    """One step on the device: a few measurements, or the run that ends the search."""

    attempts: list[Attempt] = []
    program: TunedProgram | None = None


class SearchStorage(Protocol):
    def state(self) -> str:
        """A `State` as JSON, or nothing before the first is saved."""

    def save(self, state: str) -> None: ...

    def records(self) -> str:
        """Those of this search, without the ones that it was given."""

    def append(self, line: str) -> None: ...

    def put(self, data: bytes) -> str: ...

    def get(self, name: str) -> bytes: ...

    def discard(self, name: str) -> None: ...
