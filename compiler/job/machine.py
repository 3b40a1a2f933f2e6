"""Descriptions of the hardware that a program is compiled for and runs on."""

from __future__ import annotations

from typing import Literal

from compiler.common.record import Record

POCL = "Portable Computing Language"  # its platform's name
LIBRARY_PATH = "LOWERLAB_LIBRARY_PATH"  # the variable that names the first folder to look for libraries in


class Profile(Record):
    """All that the compiler may know about a device."""

    name: str
    kind: Literal["gpu", "cpu"]  # which style of schedule suits it
    max_work_group_size: int
    max_work_item_sizes: tuple[int, int, int]
    local_memory_bytes: int
    vector_width: int  # float32 lanes
    extensions: list[str] = []
    compute_units: int = 16  # each runs work-groups of its own
    warp_size: int = 32  # work-items of a GPU that run in step. AMD calls them a wavefront
    transaction_bytes: int = 32  # the aligned piece of global memory that is fetched as one
    banks: int = 32  # of local memory, each four bytes wide


class Device(Record):
    id: str  # a stable slug, fit for a URL or a queue's name
    name: str
    kind: Literal["gpu", "cpu", "accelerator", "simulator"]  # what it really is, whatever the profile says
    platform: str
    driver: str
    profile: Profile
    libraries: list[str] = []  # those that its machine has installed


class Peaks(Record):
    """The roofs of a device's roofline, as measured, and what its driver says of its size."""

    gflops: float  # in float32
    gigabytes_per_second: float  # beyond the caches
    compute_units: int
    cache_bytes: int


class Host(Record):
    """The processor that runs the host program, in LLVM's terms."""

    triple: str
    cpu: str = ""
    features: str = ""


class Machine(Record):
    """Where a job will run. With no device, kernels are compiled for `generic-gpu`."""

    host: Host
    device: Device | None = None
