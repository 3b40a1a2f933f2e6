"""The element types that NumPy lacks. ml_dtypes adds them, under the names that TVM and PyTorch use.

NumPy cannot tell what kind of number they hold: the `dtype.kind` of most is "V", as for raw bytes. So ask here.

Importing ml_dtypes takes longer than a small job does, so that waits until NumPy is first given one of these names.
"""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
import numpy.ma  # first, since it looks at every type that NumPy knows

FLOAT8_TYPES = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu")
ADDED_FLOATS = ("bfloat16", *FLOAT8_TYPES, "float4_e2m1fn")
ADDED_INTEGERS = ("int4", "uint4")
ADDED_TYPES = (*ADDED_FLOATS, *ADDED_INTEGERS)


class _AddedOnUse:
    """NumPy looks a type's name up in `sctypeDict`, and takes the `dtype` of what it finds there."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def dtype(self) -> np.dtype[Any]:
        scalar: type[np.generic] = getattr(_ml_dtypes(), self._name)
        return np.dtype(scalar)


_TO_ADD: dict[str, Any] = {name: _AddedOnUse(name) for name in ADDED_TYPES if name not in np.sctypeDict}
np.sctypeDict.update(_TO_ADD)  # ml_dtypes replaces them as it is imported


def _ml_dtypes() -> Any:
    return importlib.import_module("ml_dtypes")


def is_added(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ in ADDED_TYPES


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.type.__name__ in ADDED_FLOATS


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" or dtype.type.__name__ in ADDED_INTEGERS


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_added(dtype)


def float_layout(dtype: np.dtype[Any] | str) -> Any:
    """As `numpy.finfo`."""
    return (_ml_dtypes() if is_added(dtype := np.dtype(dtype)) else np).finfo(dtype)


def largest_float(dtype: np.dtype[Any] | str) -> float:
    """The last finite number of a float type."""
    return float(float_layout(dtype).max)


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = (_ml_dtypes() if is_added(dtype) else np).iinfo(dtype)
    return int(limits.min), int(limits.max)


def widened_array(array: Any) -> Any:
    """The same numbers in a type of NumPy's own."""
    if not is_added(array.dtype):
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)


def converted(array: Any, dtype: np.dtype[Any]) -> Any:
    """Like `astype`. An added float is reached by way of float32, as in PyTorch and ONNX Runtime."""
    return (array.astype(np.float32) if is_added(dtype) and is_float(dtype) else widened_array(array)).astype(dtype)
