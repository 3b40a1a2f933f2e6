"""Named arrays as .npz bytes. Nothing is ever unpickled.

`numpy.save` writes a type that ml_dtypes adds, such as bfloat16, as raw bytes, and so loses it. We write the type's
name in the header, which `numpy.load` understands wherever ml_dtypes has been imported.
"""

from __future__ import annotations

import io
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from compiler.common import limits
from compiler.common.diagnostic import DiagnosticError
from compiler.common.number_types import ADDED_TYPES, is_added

Array = NDArray[Any]

UNNAMED = ""  # the key of the one array in a .npy file
_SAVED_E5M2 = b"'descr': '<f1'"  # what `numpy.save` writes for float8_e5m2, and `numpy.load` refuses
_LONGEST_NAME = 65_000  # bytes: a zip file has 16 bits for the length of one


def check_name(name: str, room: int = 0) -> None:
    if (size := len(name.encode())) > _LONGEST_NAME - room:
        message = f"The name `{name:.20}...` takes {size:,} bytes, over the limit of {_LONGEST_NAME - room:,}."
        raise DiagnosticError.saying("limit-exceeded", message, "Shorten it.")


def pack_arrays(arrays: Mapping[str, Array]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            check_name(name)
            # A fixed date makes equal arrays equal bytes, which content addressing relies on.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                _write(member, array)
    return stream.getvalue()


def _write(member: IO[bytes], array: Array) -> None:
    if not is_added(array.dtype):
        return np.save(member, array, allow_pickle=False)
    header = {"descr": array.dtype.name, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(member, header)
    member.write(as_bytes(np.ascontiguousarray(array)).data)


def as_bytes(array: Array) -> Array:
    """A view of a contiguous array. Python's buffers do not take the types that ml_dtypes adds."""
    return array.reshape(-1).view(np.uint8)


def retyped(array: Array, wanted: str) -> Array:
    """An array of raw bytes in the type that `numpy.save` must have lost. Any other is left as it is."""
    is_lost = array.dtype.kind == "V" and wanted in ADDED_TYPES and array.dtype == f"V{np.dtype(wanted).itemsize}"
    return array.view(wanted) if is_lost else array


def unpack_arrays(data: bytes) -> dict[str, Array]:
    """For arrays that lowerlab packed itself."""
    return _unpack(data, lambda size: None)


def unpack_given(data: bytes | None) -> dict[str, Array]:
    """For a user's file, which may claim any size."""

    def check(size: int) -> None:
        limits.require("tensor_mb", "The inputs unpack to", size, "Use smaller shapes")

    return {} if data is None else _unpack(data, check)


def _unpack(data: bytes, check: Callable[[int], None]) -> dict[str, Array]:
    try:
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return {UNNAMED: _read(io.BytesIO(data), len(data), check)}
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            check(sum(member.file_size for member in members))
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise ValueError("it is compressed in a way that NumPy does not use")  # those unpack without bound
            return {
                member.filename.removesuffix(".npy"): _read(archive.open(member), member.file_size, check)
                for member in members
            }
    except (zipfile.BadZipFile, zlib.error, ValueError, OverflowError, EOFError, RuntimeError) as error:
        raise DiagnosticError.saying(
            "bad-input",
            f"The inputs are not a readable .npz or .npy file of numeric arrays: {error!s:.200}.",
            'Save them with `numpy.savez("inputs.npz", A=a, B=b)`, one keyword for each parameter.',
        ) from error


def _read(member: IO[bytes], file_size: int, check: Callable[[int], None]) -> Array:
    """NumPy makes room for what the header promises, so the header is judged first."""
    npy = np.lib.format
    with member, warnings.catch_warnings(action="ignore"):
        is_unreadable = _SAVED_E5M2 in member.read(32)
        member.seek(0)
        if is_unreadable:
            return _read(io.BytesIO(member.read().replace(_SAVED_E5M2, b"'descr': '|V1'", 1)), file_size, check)
        read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        try:
            shape, _, dtype = read_header(member)
        except (tokenize.TokenError, SyntaxError, TypeError, IndexError):
            raise ValueError("an array's header is damaged") from None
        if any(type(size) is not int or size < 0 for size in shape):
            raise ValueError(f"an array has the shape {shape}")
        check(math.prod(max(size, 1) for size in shape) * max(dtype.itemsize, 1))
        if not dtype.hasobject and math.prod(shape) * dtype.itemsize > file_size:
            raise ValueError(f"it is too short for an array of shape {shape}")
        member.seek(0)
        array: Array = npy.read_array(member, allow_pickle=False)
    return retyped(array, "bfloat16")  # no other added type has two bytes
