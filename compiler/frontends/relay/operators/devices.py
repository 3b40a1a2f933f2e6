"""Annotations: where a value is computed, and marks that change nothing."""

from __future__ import annotations

from typing import Any

from compiler.common.side import Side
from compiler.frontends.relay.literals import read_device
from compiler.frontends.relay.operators.converter import Relay, converts
from compiler.ir.graph import Operand


def _device(relay: Relay, attribute: str, *spellings: Any) -> Side | None:
    """The attribute has had three names over the years."""
    given = [each for each in spellings if each is not None]
    if len(given) != 1:
        fix = f"Write `{attribute}=VirtualDevice(device_type=4)` for OpenCL; the CPU is type 1."
        raise relay.invalid(f"This needs one `{attribute}`.", fix)
    return read_device(given[0], relay.origin)


@converts("on_device", "annotation.on_device")
def on_device(
    relay: Relay,
    x: Operand,
    *,
    virtual_device: Any = None,
    se_scope: Any = None,
    device_type: Any = None,
    constrain_result: bool = False,
    constrain_body: bool = True,
    is_fixed: bool = False,
) -> Operand:
    device = _device(relay, "virtual_device", virtual_device, se_scope, device_type)
    if device is None or not (constrain_body or constrain_result):
        return x
    if not constrain_body:
        return relay.place("to_vdevice", x, device)
    return relay.place("hint_on_device" if constrain_result or is_fixed else "on_device", x, device)


@converts("device_copy")
def device_copy(
    relay: Relay,
    x: Operand,
    *,
    src_virtual_device: Any = None,
    dst_virtual_device: Any = None,
    src_se_scope: Any = None,
    dst_se_scope: Any = None,
    src_dev_type: Any = None,
    dst_dev_type: Any = None,
) -> Operand:
    source = _device(relay, "src_virtual_device", src_virtual_device, src_se_scope, src_dev_type)
    destination = _device(relay, "dst_virtual_device", dst_virtual_device, dst_se_scope, dst_dev_type)
    x = relay.place("hint_on_device", x, source) if source else x
    return relay.place("to_vdevice", x, destination) if destination else x


@converts("copy", "annotation.stop_fusion", "annotation.checkpoint")
def unchanged(relay: Relay, x: Operand) -> Operand:
    return x


@converts("annotation.compiler_begin", "annotation.compiler_end")
def region_edge(relay: Relay, x: Operand, *, compiler: str = "") -> Operand:
    return x
