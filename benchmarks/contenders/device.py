"""The one OpenCL device that the contenders share: the one that lowerlab would choose."""

from __future__ import annotations

import pyopencl as cl

from compiler.job.choose import choose_device
from compiler.runtime.devices import list_devices, open_device


def shared_device(wanted: str | None) -> cl.Device:
    queue = open_device(choose_device(list_devices(), wanted).id)
    return cl.CommandQueue.from_int_ptr(queue.handle).device
