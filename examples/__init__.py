"""The programs that the playground offers. Each is a file in `programs/`, which `lowerlab run` also takes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).parent / "programs"


@dataclass(frozen=True)
class Example:
    name: str  # of a file in `programs/`, and of `programs/NAME.schedule.py` if it comes with a schedule
    group: str
    title: str
    about: str  # one sentence; `backticks` mark code
    focus: str  # the pass that the page opens on
    settings: dict[str, Any] = field(default_factory=dict)  # options other than the schedule
    diagnostic: str | None = None  # the code of the error that it is meant to show

    @cached_property
    def source(self) -> str:
        paths = (PROGRAMS / f"{self.name}.{suffix}" for suffix in ("py", "relay", "onnxtxt"))
        return next(path for path in paths if path.exists()).read_text(encoding="utf-8")

    @cached_property
    def schedule(self) -> str | None:
        path = PROGRAMS / f"{self.name}.schedule.py"
        return path.read_text(encoding="utf-8") if path.exists() else None

    @property
    def options(self) -> dict[str, Any]:
        return self.settings | ({"schedule": self.schedule} if self.schedule else {})

    def as_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("name", "group", "title", "about", "focus", "source", "options")}


# The page opens on the first.
EXAMPLES = [
    Example(
        "vector_add",
        "Loops",
        "Vector add",
        "One loop becomes two programs: a kernel for the device, and host code that launches it.",
        focus="SplitHostDevice",
        settings={"profile": "generic-gpu"},
    ),
    Example(
        "matmul",
        "Loops",
        "Matrix multiply",
        "The spatial loops are spread over work-items, and each work-item runs the reduction.",
        focus="ApplyDefaultSchedule",
        settings={"profile": "generic-gpu"},
    ),
    Example(
        "softmax",
        "Loops",
        "Softmax",
        "Each loop nest needs all of the one before it, so the host launches several kernels in turn.",
        focus="SplitHostDevice",
        settings={"profile": "generic-gpu"},
    ),
    Example(
        "running_sum",
        "Loops",
        "A scan that stays serial",
        "Each element needs the one before it, so the loop along a row cannot be spread over work-items.",
        focus="ApplyDefaultSchedule",
        settings={"profile": "generic-gpu"},
    ),
    Example(
        "mlp",
        "Graphs",
        "MLP with a symbolic batch",
        "The batch size `n` is known only at run time, so the host works out each launch's size.",
        focus="FuseOps",
        settings={"dim": {"n": 32}},
    ),
    Example(
        "cnn",
        "Graphs",
        "Small CNN",
        "Operators become loops, neighbours are fused, and the graph becomes a host function.",
        focus="LegalizeOps",
    ),
    Example(
        "classifier",
        "Graphs",
        "A classifier in ONNX text",
        "ONNX becomes Relax first. Drop an `.onnx`, `.pt2` or traced `.pt` file on the page to try a real model.",
        focus="FuseOps",
    ),
    Example(
        "two_devices",
        "Graphs",
        "Relay across CPU and OpenCL",
        "`on_device` says where three results are computed; the compiler places the rest and inserts the copies.",
        focus="PlanDevices",
    ),
    Example(
        "offload",
        "Graphs",
        "Offload to CLBlast",
        "Matrix products go to a library, on the same queue and buffers as the `relu` that stays with us.",
        focus="RunCodegen",
        settings={"offload": "clblast"},
    ),
    Example(
        "tiled_matmul",
        "Schedules",
        "Matmul, tiled by a schedule",
        "The schedule below gives each work-group one tile of `C`; step through it a primitive at a time.",
        focus="ApplySchedule",
        settings={"profile": "generic-gpu"},
    ),
    Example(
        "shared_transpose",
        "Schedules",
        "Transpose in shared memory",
        "Work-items read what their neighbours wrote, so a barrier is needed: try turning ThreadSync off.",
        focus="ThreadSync",
        settings={"profile": "generic-gpu"},
    ),
    Example(
        "large_matmul",
        "Schedules",
        "A matmul worth tuning",
        "The default rule has to guess its tile sizes. The Tune tab tries others on the device.",
        focus="ApplyDefaultSchedule",
        settings={"profile": "generic-gpu"},
    ),
    Example(
        "opencl_host",
        "Mistakes",
        "OpenCL as the host",
        "The program is right, but the options ask OpenCL to run the code that launches kernels.",
        focus="BindTarget",
        settings={"host": "opencl"},
        diagnostic="host-target-is-device",
    ),
    Example(
        "divergent_barrier",
        "Mistakes",
        "A divergent barrier",
        "Some work-items skip a barrier that the rest of their group waits at.",
        focus="VerifyBarriers",
        settings={"profile": "generic-gpu"},
        diagnostic="divergent-barrier",
    ),
]
