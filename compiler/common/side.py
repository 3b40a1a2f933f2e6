"""The two sides of a compiled program."""

from __future__ import annotations

from enum import StrEnum
from typing import Literal


class Side(StrEnum):
    """Where code runs, or whose memory a tensor is in. Printed text and stored records spell it as TVM's target."""

    HOST = "llvm"  # the CPU, which allocates memory and launches the kernels
    DEVICE = "opencl"

    @property
    def word(self) -> Literal["host", "device"]:
        return "host" if self is Side.HOST else "device"
