"""What every contender can be asked. Importing and constructing one are never timed."""

from __future__ import annotations

import re
import time
from abc import ABC, abstractmethod
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.model_tasks import Call, Task
from compiler.common.arrays import Array


class KernelLaunch(NamedTuple):
    source: str  # OpenCL C
    name: str
    groups: tuple[int, ...]
    group_size: tuple[int, ...]


class Measured(NamedTuple):
    outputs: list[Array]
    compile_seconds: float
    run_seconds: float
    peak_bytes: int  # of the whole process


class Contender(ABC):
    @abstractmethod
    def describe(self) -> str:
        """Its name and version."""

    @abstractmethod
    def load(self, model: Path, inputs: dict[str, Array]) -> None:
        """Compile the model and put its inputs on the device."""

    @abstractmethod
    def call(self) -> None:
        """Run the model, and wait until its output is complete on the device."""

    @abstractmethod
    def output(self) -> Array:
        """What the last call computed."""

    def timed_call(self) -> float:
        start = time.perf_counter()
        self.call()
        return (time.perf_counter() - start) * 1000

    def warm_up(self, model: Path, inputs: dict[str, Array]) -> None:
        self.load(model, inputs)
        for _ in range(3):  # tinygrad replays its kernels from the third call on
            self.call()

    def take_turn(self, seconds: float) -> float:
        """The fastest of the calls that start within this time, in ms."""
        deadline = time.perf_counter() + seconds
        fastest = self.timed_call()
        while time.perf_counter() < deadline:
            fastest = min(fastest, self.timed_call())
        return fastest

    def first_result(self, model: Path, inputs: dict[str, Array]) -> tuple[float, Array]:
        """The seconds from a model's file to its output on the host, and that output."""
        start = time.perf_counter()
        self.load(model, inputs)
        self.call()
        output = self.output()
        return time.perf_counter() - start, output

    def as_function(self, model: Path) -> Call:
        """Compile a model for inputs of any size. Only the contenders of `benchmarks.models` can."""
        raise NotImplementedError

    def measure(self, model: Path, task: Task, rounds: int) -> Measured:
        """A driver may compile a kernel at its first launch, so all that the first round takes longer is compiling."""
        times, outputs = [time.perf_counter()], []
        call = self.as_function(model)
        for _ in range(1 + rounds):
            outputs = task.do(call)
            times.append(time.perf_counter())
        first, *later = (end - start for start, end in pairwise(times))
        return Measured(outputs, max(first - min(later), 0), min(later), peak_resident_bytes())


def peak_resident_bytes(process: int | str = "self") -> int:
    """Linux only. `getrusage` will not do, since a new process starts with its parent's figure."""
    found = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 if found else 0
