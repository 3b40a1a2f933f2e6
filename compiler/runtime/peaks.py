"""The most arithmetic and the most memory traffic that a device gives to kernels that do nothing else."""

from __future__ import annotations

import numpy as np

from compiler.job.machine import Peaks
from compiler.runtime.launch import LaunchGrid
from compiler.runtime.opencl import DeviceQueue

_CHAINS = 12  # independent ones hide a multiply-add's latency, and this many still fit in 16 registers
_GROUPS_PER_UNIT = 32
_LONG_ENOUGH_MS = 10.0
_MOST_ROUNDS = 2**24
_SAMPLES = 5
_LEAST_BYTES, _MOST_BYTES = 2**28, 2**30

_SOURCE = """
__kernel void multiply_add(__global float{lanes}* results, int rounds) {{
  float{lanes} shrink = (float{lanes})(1.0f - 1.0f / rounds), nudge = (float{lanes})(get_global_id(0) + 1.0f);
  float{lanes} {starts};
  for (int round = 0; round < rounds; round++) {{ {steps} }}
  results[get_global_id(0)] = {total};
}}

__kernel void stream(__global uint{lanes}* values) {{
  values[get_global_id(0)] += 1;
}}
"""


def measure_peaks(queue: DeviceQueue) -> Peaks:
    profile = queue.description.profile
    is_cpu = profile.kind == "cpu"
    lanes = next(each for each in (16, 8, 4) if each <= max(profile.vector_width if is_cpu else 4, 4))
    items = min(256, profile.max_work_group_size, profile.max_work_item_sizes[0])
    names = [f"chain{number}" for number in range(_CHAINS)]
    starts = ", ".join(f"{name} = results[get_global_id(0)] * 0.0f + {number}" for number, name in enumerate(names))
    steps = " ".join(f"{name} = {name} * shrink + nudge;" for name in names)
    queue.build(_SOURCE.format(lanes=lanes, starts=starts, steps=steps, total=" + ".join(names)))
    grid = LaunchGrid((queue.device.max_compute_units * _GROUPS_PER_UNIT,), (1 if is_cpu else items,))
    return Peaks(
        gflops=_arithmetic(queue, lanes, grid),
        gigabytes_per_second=_bandwidth(queue, lanes, items),
        compute_units=queue.device.max_compute_units,
        cache_bytes=queue.device.global_mem_cache_size,
    )


def _arithmetic(queue: DeviceQueue, lanes: int, grid: LaunchGrid) -> float:
    """Each lane starts from memory, or the driver could see that they are all alike and compute just one."""
    floats = grid.global_size[0] * lanes
    results = queue.memory.allocate(floats * 4)
    queue.memory.write(results, np.zeros(floats, np.float32))
    rounds = 64
    while True:
        ms = _fastest_ms(queue, 0, "multiply_add", [results, np.int32(rounds).tobytes()], grid)
        if ms >= _LONG_ENOUGH_MS or rounds >= _MOST_ROUNDS:
            return 2 * _CHAINS * floats * rounds / ms / 1e6
        rounds *= 4


def _bandwidth(queue: DeviceQueue, lanes: int, items: int) -> float:
    """It works in place, since a cache would first fetch a separate output, and that traffic would go uncounted."""
    device, group_bytes = queue.device, items * lanes * 4
    wanted = max(_LEAST_BYTES, 4 * device.global_mem_cache_size)
    groups = min(wanted, _MOST_BYTES, device.max_mem_alloc_size, device.global_mem_size // 2) // group_bytes
    values = queue.memory.allocate(groups * group_bytes)
    return 2 * groups * group_bytes / _fastest_ms(queue, 1, "stream", [values], LaunchGrid((groups,), (items,))) / 1e6


def _fastest_ms(queue: DeviceQueue, site: int, name: str, arguments: list[int | bytes], grid: LaunchGrid) -> float:
    launch, times = queue.prepare(site, name, arguments, grid), []
    for _ in range(_SAMPLES):
        launch()
        times.append(queue.take_site_uses()[site].ms)
    return max(min(times), 1e-6)
