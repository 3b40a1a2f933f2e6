"""The numbers that generated host code and its runtime agree on. `docs/internals/host-abi.md` has the whole ABI."""

from __future__ import annotations

from enum import IntEnum

from compiler.common.number_types import ADDED_TYPES

# An argument's element type is its position here. The names are NumPy's too.
ELEMENT_TYPES = (
    "bool",
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
    *ADDED_TYPES,
)
SCALAR_RANK = -1

SUCCESS = 0
FAILURE = 1

HOST_ALIGNMENT = 64

# A kernel's arguments lie in slots of this many bytes. A string with one letter for each says what the slots hold:
# BUFFER_SLOT for a device buffer's handle, and otherwise a digit, the size of a scalar.
SLOT_BYTES = 8
BUFFER_SLOT = "b"


class MemoryKind(IntEnum):
    HOST = 0
    DEVICE = 1
