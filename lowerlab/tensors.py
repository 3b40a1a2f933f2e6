"""PyTorch's tensors as arrays, and back. PyTorch's own conversions refuse bfloat16 and the 8-bit floats."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.common.number_types import ADDED_FLOATS, is_added


def array_of(value: Any) -> Array:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    if torch is None or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if (name := str(value.dtype).removeprefix("torch.")) in ADDED_FLOATS:
        return array_of(value.detach().view(getattr(torch, f"int{8 * value.itemsize}"))).view(name)
    return np.asarray(value.numpy(force=True))


def tensor_of(array: Array) -> Any:
    """An array of raw pairs of bytes is what `numpy.load` makes of a saved bfloat16."""
    torch = sys.modules["torch"]
    array = array.view("bfloat16") if array.dtype == "V2" else array
    if is_added(array.dtype):
        return torch.tensor(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.tensor(array)
