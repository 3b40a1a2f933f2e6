"""Numbers, attributes and devices."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from lark import Token

from compiler.common.side import Side
from compiler.frontends.relay.grammar import Syntax, origin_of
from compiler.ir.dtype import BOOL, FLOAT32, INT32, INT64, SCALAR_TYPES, DType
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.target import device_of_type, target_kind

_NUMBER = re.compile(r"(inf|nan|[\d.eE+-]+)([fiu]?)(\d*)")
_MAX_DIGITS = 400


class Meta(NamedTuple):
    """A reference into the `#[metadata]` table."""

    kind: str
    position: int

    def __str__(self) -> str:
        return f"meta[{self.kind}][{self.position}]"


def read_number(token: Token) -> tuple[float, DType]:
    if token.type == "TRUTH":
        return token == "True", BOOL
    parts = _NUMBER.fullmatch(token)
    assert parts is not None
    digits, suffix, bits = parts.groups()
    is_whole = digits.isdecimal() and suffix != "f"
    if len(digits) > _MAX_DIGITS or (suffix in ("i", "u") and not is_whole):
        raise fault(origin_of(token), "syntax", "This is not a number.", "Write one such as `2`, `2i64` or `1.5f`.")
    value = int(digits) if is_whole else float(digits)
    if not suffix:
        return value, FLOAT32 if not is_whole else INT32 if INT32.holds(int(value)) else INT64
    return value, read_dtype({"f": "float", "i": "int", "u": "uint"}[suffix] + (bits or "32"), origin_of(token))


def read_count(token: Token) -> int:
    value, _ = read_number(token)
    if not isinstance(value, int) or not INT64.holds(value):
        raise fault(
            origin_of(token), "syntax", f"`{token}` is not a 64-bit integer.", "Use a whole number below 2**63."
        )
    return value


def read_dtype(name: str, origin: Origin) -> DType:
    if name not in SCALAR_TYPES or name == "handle":
        raise unsupported(origin, f"tensors of type `{name}`", "Use a type such as `float32` or `int32`.")
    return SCALAR_TYPES[name]


def read_meta(node: Syntax) -> Meta:
    kind, position = node.children
    return Meta(str(kind), read_count(position))


def read_attributes(nodes: Iterable[Syntax | None]) -> dict[str, Any]:
    """The `name=value` pairs among arguments or parameters."""
    attributes = {}
    for name, value in (node.children for node in nodes if node is not None and node.data == "attribute"):
        if name in attributes:
            raise fault(origin_of(name), "bad-attribute", f"`{name}` is given twice.", "Delete one of them.")
        attributes[str(name)] = _read_value(value)
    return attributes


def _read_value(node: Syntax) -> Any:
    match node:
        case Syntax("list", items):
            return tuple(map(_read_value, items))
        case Syntax("meta"):
            return read_meta(node)
        case Syntax("plain", [_, number]):
            return -read_number(number)[0]
        case Syntax("plain", [Token("NUMBER" | "TRUTH") as number]):
            return read_number(number)[0]
        case Syntax("plain", [Token("STRING", text)]):
            return text[1:-1]
        case Syntax("plain", [word]):
            return None if word in ("None", "nullptr") else str(word)
    return {}  # a table holds only the compiler's notes to itself


def read_device(value: Any, origin: Origin) -> Side | None:
    """From `4`, or `VirtualDevice(device_type=4, ...)`. None stands for a device that is left open."""
    if type(value) is int:
        return device_of_type(value, origin) if value > 0 else None
    if value is None:
        return None
    if not isinstance(value, str):
        raise fault(origin, "bad-attribute", "This is not a device.", "Write `VirtualDevice(device_type=4)`.")
    if number := re.match(r"\w+\(\s*(?:device_type\s*=\s*)?(-?\d{1,9})", value):
        return read_device(int(number[1]), origin)
    if kind := re.search(r"""(?:kind|target)\s*=\s*['"]?(?!Target)(\w+)""", value):
        return target_kind(kind[1], origin)
    return None if "(" in value else target_kind("llvm" if value == "cpu" else value, origin)
