"""The estimate by which a GPU's tiles are chosen: the instructions that one compute unit issues, each for a warp."""

from __future__ import annotations

from compiler.job.machine import Profile

PARTS = (1, 2, 4, 8, 16, 32)  # how many work-groups may share a sum

FETCH = 4  # for an element or a vector, from global memory to shared
GATHER = 12  # the same, if its address has to be taken apart and tested
TRAFFIC = 8  # for each element on top of that. The cache is that much slower than the arithmetic
BARRIER = 16
_LAUNCH = 12_000
_WARPS_TO_HIDE_WAITS = 8  # with fewer, a unit idles, and takes no less time


def kernel_cost(profile: Profile, one_warp: float, tiles: int, items: int, parts: int, results: int) -> float:
    """Each tile has `parts` work-groups. If that is more than one, a second kernel adds their sums up."""
    units, warp_size = profile.compute_units, profile.warp_size
    warps = -(-tiles * parts // units) * -(-items // warp_size)
    adding_up = _LAUNCH + 4 * TRAFFIC * parts * results / (units * warp_size) if parts > 1 else 0
    return one_warp * max(warps, _WARPS_TO_HIDE_WAITS) + adding_up
