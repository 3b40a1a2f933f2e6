"""Decodes the tensors in TVM's saved JSON: Relay's `#[metadata]` section, and the `metadata` above a Relax module.

The JSON is a list of nodes that refer to each other by position. Its root maps a table's name, such as
"relay.Constant", to a list of entries. A tensor is a header and raw bytes, in base64. Nothing is executed.
"""

from __future__ import annotations

import base64
import json
import struct
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.frontends.dlpack import DLPACK_TYPES
from compiler.ir.origin import NOWHERE, Origin, fault

Tables = dict[str, list[Array | None]]

_MAGIC = 0xDD5E40F096B4A13F
_HEADER = struct.Struct("<Q16xiBBH")  # the magic number, padding and a device, then rank, type code, bits and lanes
_TYPES = DLPACK_TYPES | {(1, 1): "bool"}  # it was once a one-bit integer, which took a byte too


def decode_tables(json_text: str, origin: Origin = NOWHERE) -> Tables:
    """An entry is None if it is no tensor, or one of a type that we lack. Damage is a diagnostic at `origin`."""
    try:
        saved = json.loads(json_text)
        return _current_tables(saved) if "root_index" in saved else _older_tables(saved)
    except (ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
        message = f"The metadata is cut short or damaged ({type(error).__name__}: {error})."
        fix = "Paste all of it, or none of it: without it, the constants get stand-in values."
        raise fault(origin, "syntax", message, fix) from None


def _older_tables(saved: Any) -> Tables:
    """The tensors stand in a list of their own, after the nodes."""
    nodes = saved["nodes"]

    def entry(node: Any) -> Array | None:
        is_constant = node["type_key"].endswith("Constant")
        return _tensor(saved["b64ndarrays"][int(node["attrs"]["data"])]) if is_constant else None

    root = nodes[saved["root"]]
    pairs = zip(root.get("keys", ()), root.get("data", ()), strict=True)
    return {name: [entry(nodes[at]) for at in nodes[table].get("data", ())] for name, table in pairs}


def _current_tables(saved: Any) -> Tables:
    """A tensor is a node like any other, and a map's keys and values alternate."""
    nodes = saved["nodes"]

    def entry(node: Any) -> Array | None:
        fields = node.get("data")
        at = fields.get("data", fields.get("value")) if "Const" in node["type"] and isinstance(fields, dict) else None
        is_tensor = isinstance(at, int) and nodes[at]["type"] in ("ffi.Tensor", "ffi.NDArray")
        return _tensor(nodes[at]["data"]) if is_tensor else None

    root = nodes[saved["root_index"]]["data"]
    pairs = zip(root[::2], root[1::2], strict=True)
    return {nodes[name]["data"]: [entry(nodes[at]) for at in nodes[table]["data"]] for name, table in pairs}


def _tensor(encoded: str) -> Array | None:
    data = base64.b64decode(encoded)
    magic, rank, code, bits, lanes = _HEADER.unpack_from(data)
    if magic != _MAGIC:
        raise ValueError("a tensor does not begin as TVM's do")
    sizes = struct.Struct(f"<{rank}qq")
    *shape, byte_count = sizes.unpack_from(data, _HEADER.size)
    elements = data[_HEADER.size + sizes.size :]
    if len(elements) < byte_count or min(shape, default=0) < 0:
        raise ValueError("a tensor lacks some of its data")
    name = _TYPES.get((code, bits))
    if lanes != 1 or name is None:
        return None
    stored = np.dtype(f"u{max(bits // 8, 1)}")
    array = np.frombuffer(elements[:byte_count], stored.newbyteorder("<")).reshape(shape)
    return array.astype(bool) if name == "bool" else array.astype(stored).view(name)
