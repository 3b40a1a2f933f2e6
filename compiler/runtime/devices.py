"""Finding OpenCL devices, and describing them truthfully. Importing this loads OpenCL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pyopencl as cl

from compiler.common.diagnostic import DiagnosticError
from compiler.job.choose import choose_device, is_software_renderer, no_device
from compiler.job.machine import POCL, Device, Profile
from compiler.libraries.loading import installed_libraries
from compiler.runtime.launch import LaunchGrid
from compiler.runtime.opencl import DeviceQueue

Kind = Literal["gpu", "cpu", "accelerator", "simulator"]

SELF_TEST = """
__kernel void square(__global int* values) {
  int i = get_global_id(0);
  values[i] = values[i] * values[i] + 1;
}
"""


def list_devices() -> list[Device]:
    return [description for description, _ in _find_devices()]


def open_device(device_id: str | None) -> DeviceQueue:
    """The device with exactly this id, or for None, the one that a job would get by default."""
    found = _find_devices()
    descriptions = [description for description, _ in found]
    wanted = device_id or choose_device(descriptions, None).id
    for description, device in found:
        if description.id == wanted:
            return DeviceQueue(description, device)
    raise DiagnosticError(no_device(descriptions, wanted))


def self_test(device_id: str) -> None:
    """A driver can list a device and still not work: PoCL without a linker runs kernels that do nothing."""
    queue = open_device(device_id)
    queue.build(SELF_TEST)
    values = np.arange(64, dtype=np.int32)
    results = np.empty_like(values)
    handle = queue.memory.allocate(values.nbytes)
    queue.memory.write(handle, values)
    queue.prepare(0, "square", [handle], LaunchGrid(groups=(values.size,), group_size=(1,)))()
    queue.take_site_uses()
    queue.memory.read(handle, results)
    if not np.array_equal(results, values * values + 1):
        raise DiagnosticError.saying(
            "device-failed",
            f"{queue.description.name} ran a small test kernel and gave wrong results.",
            "Reinstall its driver, or choose another `--device`.",
        )


def device_kind(name: str, platform: str, device_type: int) -> Kind:
    if "oclgrind" in platform.lower():  # it claims to be every type at once
        return "simulator"
    if device_type & cl.device_type.CPU or is_software_renderer(name):
        return "cpu"
    return "gpu" if device_type & cl.device_type.GPU else "accelerator"


def device_ids(names: Sequence[tuple[str, str]]) -> list[str]:
    """A slug for each pair of a platform's and a device's name. Identical cards are numbered from the second on."""
    ids: list[str] = []
    for platform, name in names:
        words = re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", f"{platform} {name}".lower()))
        stem = "-".join(dict.fromkeys(words)).replace("portable-computing-language", "pocl") or "device"
        slug, copies = stem, 1
        while slug in ids:
            copies += 1
            slug = f"{stem}-{copies}"
        ids.append(slug)
    return ids


def _find_devices() -> list[tuple[Device, cl.Device]]:
    devices = list(_usable_devices())
    ids = device_ids([(device.platform.name, device.name) for device in devices])
    return [(_describe(device, device_id), device) for device, device_id in zip(devices, ids, strict=True)]


def _usable_devices() -> Iterator[cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there is no driver
        return
    for platform in platforms:
        try:
            yield from (device for device in platform.get_devices() if device.available and device.compiler_available)
        except cl.Error:  # a driver whose hardware is absent must not hide the others
            continue


def _describe(device: cl.Device, device_id: str) -> Device:
    name, platform = " ".join(device.name.split()), device.platform.name.strip()
    kind = device_kind(name, platform, device.type)
    along_x, along_y, along_z = [*device.max_work_item_sizes, 1, 1][:3]
    profile = Profile(
        name=name,
        kind="cpu" if kind == "cpu" else "gpu",
        max_work_group_size=device.max_work_group_size,
        max_work_item_sizes=(along_x, along_y, along_z),
        local_memory_bytes=device.local_mem_size,
        vector_width=max(device.native_vector_width_float, device.preferred_vector_width_float, 1),
        extensions=sorted(set(device.extensions.split())),
        compute_units=device.max_compute_units,
    )
    if "cl_amd_device_attribute_query" in profile.extensions and kind == "gpu":
        profile = profile.replace(warp_size=device.wavefront_width_amd, transaction_bytes=64)
    short_platform = "PoCL" if platform == POCL else platform
    driver = device.driver_version.strip()
    if short_platform.lower() not in driver.lower():
        driver = f"{short_platform} {driver}"
    return Device(
        id=device_id,
        name=name,
        kind=kind,
        platform=platform,
        driver=driver,
        profile=profile,
        libraries=installed_libraries(),
    )
