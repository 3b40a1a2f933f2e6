"""Named arrays as .npz bytes. Nothing is ever unpickled."""

from __future__ import annotations

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from compiler.job.diagnostic import Diagnostic, DiagnosticError

Array = NDArray[Any]

MAX_TENSOR_BYTES = 1024**3  # all of one job's inputs and outputs together
UNNAMED = ""  # the key of the one array in a .npy file


def pack_arrays(arrays: Mapping[str, Array]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            # A fixed date makes equal arrays equal bytes, which content addressing relies on.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return stream.getvalue()


def unpack_arrays(data: bytes, max_bytes: float = math.inf) -> dict[str, Array]:
    try:
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return {UNNAMED: _read(io.BytesIO(data))}
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > max_bytes:
                raise DiagnosticError(too_much_memory("The inputs unpack to", size))
            return {name.removesuffix(".npy"): _read(archive.open(name)) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, NotImplementedError, RuntimeError) as error:
        raise DiagnosticError(
            Diagnostic(
                code="bad-input",
                message=f"The inputs are not a readable .npz or .npy file of numeric arrays: {error}.",
                fix='Save them with `numpy.savez("inputs.npz", A=a, B=b)`, one keyword for each parameter.',
            )
        ) from error


def too_much_memory(subject: str, size: int) -> Diagnostic:
    return Diagnostic(
        code="limit-exceeded",
        message=f"{subject} {size / 2**20:,.0f} MB, over the tensor memory limit of {MAX_TENSOR_BYTES >> 20:,} MB.",
        fix="Use smaller shapes.",
    )


def _read(member: IO[bytes]) -> Array:
    with member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
    return array
