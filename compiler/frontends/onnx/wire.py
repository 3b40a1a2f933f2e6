"""Finds a model's tensors in protobuf's wire format, without the `onnx` package and without copying their data.

A message is a run of fields. Each starts with a varint that holds its number and its kind, and a field that is a
message or a string goes on with its length. Bytes that break these rules raise ValueError.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from compiler.common.contents import release_mapped_pages

IN_THE_MODEL = "\0"  # a location that stands for the model's own file

_LARGE_BYTES = 2**14
_MAX_DEPTH = 100  # protobuf's own
_VARINT, _FIXED_64, _WITH_LENGTH, _FIXED_32 = 0, 1, 2, 5
_RAW_DATA, _EXTERNAL_DATA, _KEY, _VALUE = 9, 13, 1, 2
_LEADS_TO_TENSORS: dict[str, dict[int, str]] = {  # the fields of each message, by their numbers in onnx.proto
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse tensor"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse tensor", 23: "sparse tensor"},
    "sparse tensor": {1: "tensor", 2: "tensor"},
    "tensor": {_EXTERNAL_DATA: "entry"},
}


class WireField(NamedTuple):
    number: int
    whole: slice
    payload: slice | None  # if it has a length


def external_locations(model: memoryview) -> list[str]:
    """The files that its tensors name, each once."""
    return list(dict.fromkeys(_locations(model, slice(0, len(model)), "model", 0)))


def without_large_data(model: memoryview) -> bytes:
    """The same model, in which each large tensor only says where in `model` its data is, as external tensors do."""
    return _lightened(model, slice(0, len(model)), "model", 0)


def _locations(model: memoryview, span: slice, message: str, depth: int) -> Iterator[str]:
    fields = [(each.number, each.payload) for each in _fields(model, span, depth) if each.payload]
    if message == "entry":
        entry = {number: bytes(model[payload]) for number, payload in fields}
        if entry.get(_KEY) == b"location":
            yield entry.get(_VALUE, b"").decode(errors="backslashreplace")
        return
    for number, payload in fields:
        if inner := _LEADS_TO_TENSORS[message].get(number):
            yield from _locations(model, payload, inner, depth + 1)


def _lightened(model: memoryview, span: slice, message: str, depth: int) -> bytes:
    pieces: list[bytes | memoryview] = []
    for number, whole, payload in _fields(model, span, depth):
        if payload is None or payload.stop - payload.start < _LARGE_BYTES:
            pieces.append(model[whole])
        elif (message, number) == ("tensor", _RAW_DATA):
            place = {"location": IN_THE_MODEL, "offset": payload.start, "length": payload.stop - payload.start}
            entries = (_field(_KEY, key.encode()) + _field(_VALUE, str(each).encode()) for key, each in place.items())
            pieces += [_field(_EXTERNAL_DATA, entry) for entry in entries]
        elif inner := _LEADS_TO_TENSORS.get(message, {}).get(number):
            pieces.append(_field(number, _lightened(model, payload, inner, depth + 1)))
        else:
            pieces.append(model[whole])
    return b"".join(pieces)


def _fields(model: memoryview, span: slice, depth: int) -> Iterator[WireField]:
    position = span.start
    while position < span.stop:
        start, payload = position, None
        tag, position = _read_varint(model, position)
        if (kind := tag & 7) == _VARINT:
            _, position = _read_varint(model, position)
        elif kind == _WITH_LENGTH:
            length, position = _read_varint(model, position)
            payload = slice(position, position := position + length)
        else:
            position += 8 if kind == _FIXED_64 else 4
        is_known = tag >> 3 and kind in (_VARINT, _FIXED_64, _WITH_LENGTH, _FIXED_32)
        if not is_known or position > span.stop or depth > _MAX_DEPTH:
            raise ValueError("this is not a whole protobuf message")
        yield WireField(tag >> 3, slice(start, position), payload)
        if position - start >= _LARGE_BYTES:
            release_mapped_pages()  # the system maps far more than the few bytes that were read


def _read_varint(model: memoryview, position: int) -> tuple[int, int]:
    """The number, and where it ends. Each byte gives seven bits, and its eighth says that more follow."""
    number = 0
    for count, byte in enumerate(model[position : position + 10]):
        number |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return number, position + count + 1
    raise ValueError("a varint has no end")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | _WITH_LENGTH) + _varint(len(payload)) + payload
