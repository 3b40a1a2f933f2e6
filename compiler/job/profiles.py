"""The GPUs that a program can be compiled for without owning one. docs/reference/gpus.md has each figure's source."""

from __future__ import annotations

from typing import Literal, NamedTuple

from compiler.job.choose import needs_device
from compiler.job.machine import Host, Machine, Profile
from compiler.job.options import Options

_KB = 1024

GENERIC_GPU = Profile(
    name="generic-gpu",
    kind="gpu",
    max_work_group_size=256,
    max_work_item_sizes=(256, 256, 256),
    local_memory_bytes=16 * _KB,
    vector_width=4,
)


class ComputeUnit(NamedTuple):
    """What the work-groups that run side by side have to share."""

    warps: int
    groups: int
    registers: int  # in each partition, for each lane
    register_step: int  # a work-item is given a multiple of this many
    local_bytes: int
    local_step: int
    reserved_local_bytes: int = 0  # of each work-group, for the driver
    scalar_registers: int | None = None  # in a partition, if they can run out
    partitions: int = 4  # each has its own registers, and a warp stays in one


class GpuPart(NamedTuple):
    """A real GPU."""

    title: str
    profile: Profile
    view: Literal["ptx", "gcn"] | None = None  # the field of the report's `sources`, if clang can compile for it
    architecture: str = ""  # as clang names it
    unit: ComputeUnit | None = None


_HALVES, _DOUBLES, _SUB_GROUPS = "cl_khr_fp16", "cl_khr_fp64", "cl_khr_subgroups"

_NVIDIA = Profile(
    name="nvidia-h100",
    kind="gpu",
    max_work_group_size=1024,
    max_work_item_sizes=(1024, 1024, 64),
    local_memory_bytes=48 * _KB,
    vector_width=1,
    extensions=[_DOUBLES],
    compute_units=132,
)
_AMD = Profile(
    name="amd-rx6800",
    kind="gpu",
    max_work_group_size=256,
    max_work_item_sizes=(1024, 1024, 1024),
    local_memory_bytes=64 * _KB,
    vector_width=1,
    extensions=[_HALVES, _DOUBLES, _SUB_GROUPS],
    compute_units=30,
    transaction_bytes=64,
)
_HOPPER = ComputeUnit(
    warps=64, groups=32, registers=512, register_step=8, local_bytes=228 * _KB, local_step=128, reserved_local_bytes=_KB
)
_AMPERE = _HOPPER._replace(warps=48, groups=16, local_bytes=100 * _KB)
# AMD's units have a barrier for every two warps, so the number of work-groups never runs out first.
_RDNA2 = ComputeUnit(warps=64, groups=64, registers=1024, register_step=16, local_bytes=128 * _KB, local_step=512)
_CDNA2 = ComputeUnit(
    warps=32, groups=32, registers=512, register_step=8, local_bytes=64 * _KB, local_step=512, scalar_registers=800
)


def _without_doubles(
    name: str, *, most: int, local_kb: int, units: int, warp_size: int, vector_width: int = 1
) -> Profile:
    return Profile(
        name=name,
        kind="gpu",
        max_work_group_size=most,
        max_work_item_sizes=(most, most, most),
        local_memory_bytes=local_kb * _KB,
        vector_width=vector_width,
        extensions=[_HALVES, _SUB_GROUPS],
        compute_units=units,
        warp_size=warp_size,
        transaction_bytes=64,
    )


_PARTS = [
    GpuPart("NVIDIA H100", _NVIDIA, "ptx", "sm_90", _HOPPER),
    GpuPart(
        "NVIDIA GeForce RTX 3090", _NVIDIA.replace(name="nvidia-rtx3090", compute_units=82), "ptx", "sm_86", _AMPERE
    ),
    GpuPart("AMD Radeon RX 6800", _AMD, "gcn", "gfx1030", _RDNA2),
    GpuPart(
        "AMD Instinct MI210", _AMD.replace(name="amd-mi210", compute_units=104, warp_size=64), "gcn", "gfx90a", _CDNA2
    ),
    GpuPart("Intel Arc A770", _without_doubles("intel-arc-a770", most=1024, local_kb=64, units=32, warp_size=16)),
    GpuPart(
        "Arm Mali-G52", _without_doubles("arm-mali-g52", most=384, local_kb=32, units=2, warp_size=8, vector_width=4)
    ),
    GpuPart(
        "Qualcomm Adreno 650", _without_doubles("qualcomm-adreno-650", most=1024, local_kb=32, units=3, warp_size=128)
    ),
]

PARTS = {part.profile.name: part for part in _PARTS}
PROFILES = {GENERIC_GPU.name: GENERIC_GPU} | {name: part.profile for name, part in PARTS.items()}


def profile_for(machine: Machine, options: Options) -> Profile:
    """The one that the options name, or else that of the device, or of the processor if the target is LLVM."""
    if named := PROFILES.get(options.profile or ""):
        return named
    if not needs_device(options):
        return _processor_profile(machine.host)
    return machine.device.profile if machine.device else GENERIC_GPU


def _processor_profile(host: Host) -> Profile:
    """It does not count the cores, so that one program gives the same code on every machine of a kind."""
    features = host.features.split(",")
    return Profile(
        name=host.cpu or "generic-cpu",
        kind="cpu",
        max_work_group_size=1,
        max_work_item_sizes=(1, 1, 1),
        local_memory_bytes=128 * _KB,
        vector_width=16 if "+avx512f" in features else 8 if "+avx" in features else 4,
        compute_units=4,
    )
