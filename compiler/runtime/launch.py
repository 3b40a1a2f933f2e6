"""The shape of a launch, the limits on it, and what we say when it breaks one."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.job.machine import Device

MAX_GROUPS = 2**31 - 1
MAX_ARGUMENT_LISTS = 4096  # a host loop may pass new values without end

Scalars = tuple[bytes, ...]  # a launch's arguments; for a buffer, the first position at which it is passed


class LaunchGrid(NamedTuple):
    groups: tuple[int, ...]
    group_size: tuple[int, ...]

    @property
    def global_size(self) -> tuple[int, ...]:
        return tuple(count * size for count, size in zip(self.groups, self.group_size, strict=True))

    def trimmed(self) -> LaunchGrid:
        """Without the trailing axes that the launch does not use."""
        axes = len(self.groups)
        while axes > 1 and self.groups[axes - 1] == self.group_size[axes - 1] == 1:
            axes -= 1
        return LaunchGrid(self.groups[:axes], self.group_size[:axes])


@dataclass
class SiteUse:
    """What one launch site did in one call of the entry function."""

    grid: LaunchGrid  # of its first launch
    launches: int = 0
    ms: float = 0.0
    scalars: Counter[Scalars] = field(default_factory=Counter)  # how often each was passed, up to a limit

    def note(self, scalars: Scalars) -> None:
        if len(self.scalars) < MAX_ARGUMENT_LISTS:
            self.scalars[scalars] += 1


def check_grid(kernel: str, grid: LaunchGrid, device: Device) -> None:
    """Symbolic sizes are known only now, and some drivers crash on a launch that they should refuse."""
    profile = device.profile
    if math.prod(grid.group_size) > profile.max_work_group_size:
        raise group_too_large(kernel, grid, f"{device.name} allows {profile.max_work_group_size}")
    for axis, size, limit in zip("xyz", grid.group_size, profile.max_work_item_sizes, strict=True):
        if size > limit:
            raise group_too_large(kernel, grid, f"along `threadIdx.{axis}` {device.name} allows {limit}")
    if (groups := math.prod(grid.groups)) > MAX_GROUPS:
        raise DiagnosticError.saying(
            "limit-exceeded",
            f"`{kernel}` is launched with {groups:,} work-groups, over the limit of {MAX_GROUPS:,}.",
            "Use smaller shapes, or give each work-group more of the work.",
        )


def group_too_large(kernel: str, grid: LaunchGrid, limit: str) -> DiagnosticError:
    sizes = grid.trimmed().group_size
    shape = f" ({' x '.join(map(str, sizes))})" if len(sizes) > 1 else ""
    return DiagnosticError.saying(
        "work-group-too-large",
        f"`{kernel}` is launched with {math.prod(sizes)} work-items in a group{shape}, but {limit}.",
        "Split the loop that is bound to `threadIdx`, and bind the outer part to `blockIdx`.",
    )


def at_line(diagnostic: Diagnostic, lines: Sequence[int]) -> DiagnosticError:
    """The error, placed at the first of the user's lines. Host code passes 0 where it has no line."""
    line = diagnostic.line or next(filter(None, lines), None)
    return DiagnosticError(diagnostic.replace(line=line))
