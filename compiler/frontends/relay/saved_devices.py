"""`meta[VirtualDevice][0]`: a device that the text names only by its place in the metadata."""

from __future__ import annotations

import json
from collections.abc import Iterable

from lark import Token

from compiler.common.diagnostic import Diagnostic
from compiler.frontends.relay.grammar import Syntax, origin_of
from compiler.frontends.relay.literals import Meta, read_meta
from compiler.ir.origin import diagnostic_at

_TABLES = ("VirtualDevice", "SEScope")


def spell_out_devices(trees: Iterable[Syntax], metadata: str) -> list[Diagnostic]:
    """Writes each one's type into the tree. One that the metadata lacks is left open, with a note."""
    types, notes = _device_types(metadata), list[Diagnostic]()
    for node in (node for tree in trees for node in tree.all("meta") if node.children[0] in _TABLES):
        meta = read_meta(node)
        if meta not in types and not notes:
            message = f"The text does not say which device `{meta}` is, so lowerlab places its tensors as it sees fit."
            fix = "Write `VirtualDevice(device_type=1)` for the CPU, or `VirtualDevice(device_type=4)` for OpenCL."
            notes.append(diagnostic_at(origin_of(node), "unknown-device", message, fix, severity="note"))
        node.data, node.children = "plain", [Token("DEVICE", f"VirtualDevice(device_type={types.get(meta, '?')})")]
    return notes


def _device_types(metadata: str) -> dict[Meta, int]:
    try:
        saved = json.loads(metadata)
        nodes, root = saved["nodes"], saved["nodes"][saved["root"]]
        return {
            Meta(name, position): int(nodes[at]["attrs"]["device_type_int"])
            for name, table in zip(root["keys"], root["data"], strict=True)
            if name in _TABLES
            for position, at in enumerate(nodes[table]["data"])
        }
    except (ValueError, LookupError, TypeError):
        return {}  # there is none; damage is reported when its constants are read
