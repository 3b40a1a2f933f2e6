"""TVM's target strings."""

from __future__ import annotations

import re

from compiler.common.side import Side
from compiler.ir.origin import Origin, unsupported

HOST_KINDS = ("llvm", "c")
# Code written for any of these has the same threads and memory scopes, so it runs on OpenCL as it is.
DEVICE_KINDS = ("opencl", "cuda", "nvptx", "rocm", "metal", "vulkan", "webgpu")


def kind_name(target: str) -> str:
    """The first word of a string such as "llvm -mtriple=aarch64-linux-gnu", in lower case."""
    return next(iter(target.lower().split()), "")


def hosts_named(target: str, host: str) -> list[str]:
    """The kind of the host, and of any that the target carries."""
    return [kind_name(host), *re.findall(r"-host[= ](\w+)", target)]


def target_kind(target: str, origin: Origin) -> Side:
    """How we run a function whose text names this target."""
    name = kind_name(target)
    if name not in HOST_KINDS + DEVICE_KINDS:
        raise unsupported(origin, f"the target `{name}`", 'Use "opencl" or "llvm", or leave the target out.')
    return Side.HOST if name in HOST_KINDS else Side.DEVICE


def device_of_type(number: int, origin: Origin) -> Side:
    """The device that one of DLPack's numbers stands for: 1 is the CPU and 4 is OpenCL."""
    names = {1: "llvm", 2: "cuda", 4: "opencl", 7: "vulkan", 8: "metal", 10: "rocm", 15: "webgpu"}
    if number not in names:
        raise unsupported(origin, f"the device type {number}", "Use 1, the CPU, or 4, OpenCL.")
    return target_kind(names[number], origin)
