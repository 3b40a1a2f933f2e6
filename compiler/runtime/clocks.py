"""Puts a device's times on the host's clock. OpenCL promises nanoseconds, but no common zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class ClockReading(NamedTuple):
    """A reading of the device's clock, known to have been taken between two readings of the host's."""

    device_ns: int
    not_before_ns: int
    not_after_ns: int


class Alignment(NamedTuple):
    offset_ns: int  # to add to a device's time
    error_ns: float
    agree: bool


def align(readings: Sequence[ClockReading]) -> Alignment:
    """Each reading allows a range of offsets. We take the middle of what they all allow.

    If they allow none, as when the clocks drift apart, the same middle is the offset whose largest misfit is least.
    """
    lowest = max((each.not_before_ns - each.device_ns for each in readings), default=0)
    highest = min((each.not_after_ns - each.device_ns for each in readings), default=0)
    return Alignment((lowest + highest) // 2, abs(highest - lowest) / 2, lowest <= highest)
