"""Tensors as PyTorch stores them: sizes, strides and an offset into a block of bytes, which several may share."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from compiler.common.arrays import Array
from compiler.frontends.pytorch.archive import Archive, check_unpacked, damaged
from compiler.ir.dtype import SCALAR_TYPES, DType
from compiler.ir.origin import NOWHERE, unsupported

# By their numbers in `c10::ScalarType`, which traces use.
_FIRST_TYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"
TYPE_NAMES = dict(enumerate(_FIRST_TYPES.split())) | {15: "bfloat16", 27: "uint16", 28: "uint32", 29: "uint64"}
TYPE_NAMES |= {23: "float8_e5m2", 24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz"}
TYPE_NAMES |= {44: "float8_e8m0fnu"}


def element_type(name: str) -> DType:
    if name not in SCALAR_TYPES:
        raise unsupported(NOWHERE, f"tensors of type {name}", "Export `model.float()`, with float32 inputs.")
    return SCALAR_TYPES[name]


def numbered_type(code: int) -> DType:
    return element_type(TYPE_NAMES.get(code, f"number {code}"))


@dataclass(frozen=True)
class StoredTensor:
    archive: Archive
    path: str
    type_name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def array(self) -> Array:
        """Row-major, and a view of the archive where it is stored so."""
        native = np.dtype(element_type(self.type_name).name)
        bits = np.dtype(f"u{native.itemsize}")
        stored = bits.newbyteorder(">" if self.archive.is_big_endian else "<")
        numbers = (*self.shape, *self.strides, self.offset)
        if len(self.shape) != len(self.strides) or not all(type(each) is int and each >= 0 for each in numbers):
            raise damaged(f"the tensor in `{self.path}` has impossible sizes or strides")
        size = math.prod(max(each, 1) for each in self.shape) * native.itemsize
        check_unpacked(f"The tensor in `{self.path}` unpacks to", size)
        if 0 in self.shape:
            return np.zeros(self.shape, native)
        steps = [stride * native.itemsize * (count > 1) for count, stride in zip(self.shape, self.strides, strict=True)]
        data = self.archive.view(self.path)
        try:
            if not data:  # NumPy checks the bounds of any other buffer
                raise ValueError
            view = np.ndarray(self.shape, stored, data, self.offset * native.itemsize, steps)
        except (ValueError, TypeError, OverflowError):
            raise damaged(f"`{self.path}` is too short for a tensor of shape {self.shape}") from None
        return np.array(view != 0) if native == np.bool_ else view.astype(bits, order="C", copy=False).view(native)
