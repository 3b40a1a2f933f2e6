"""The element types that NumPy lacks. ml_dtypes adds them, under the names that TVM and PyTorch use.

NumPy cannot tell what kind of number they hold: the `dtype.kind` of most is "V", as for raw bytes. So ask here.
"""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

FLOAT8_TYPES = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu")
ADDED_FLOATS = ("bfloat16", *FLOAT8_TYPES, "float4_e2m1fn")
ADDED_INTEGERS = ("int4", "uint4")
ADDED_TYPES = (*ADDED_FLOATS, *ADDED_INTEGERS)

_FLOATS = frozenset(getattr(ml_dtypes, name) for name in ADDED_FLOATS)
_INTEGERS = frozenset(getattr(ml_dtypes, name) for name in ADDED_INTEGERS)


def is_added(dtype: np.dtype[Any]) -> bool:
    return dtype.type in _FLOATS or dtype.type in _INTEGERS


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.type in _FLOATS


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" or dtype.type in _INTEGERS


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_added(dtype)


def float_layout(dtype: np.dtype[Any] | str) -> Any:
    """As `numpy.finfo`."""
    return ml_dtypes.finfo(np.dtype(dtype))  # type: ignore[no-untyped-call]


def largest_float(dtype: np.dtype[Any] | str) -> float:
    """The last finite number of a float type."""
    return float(float_layout(dtype).max)


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(limits.min), int(limits.max)


def widened_array(array: Any) -> Any:
    """The same numbers in a type of NumPy's own."""
    if not is_added(array.dtype):
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)


def converted(array: Any, dtype: np.dtype[Any]) -> Any:
    """Like `astype`. An added float is reached by way of float32, as in PyTorch and ONNX Runtime."""
    return (array.astype(np.float32) if dtype.type in _FLOATS else widened_array(array)).astype(dtype)
