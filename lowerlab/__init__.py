"""A Compiler Explorer for tensor compilers. From Python, call `lowerlab.run`, `compile`, `tune` or `export`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lowerlab.api import Result, compile, export, run, tune

__all__ = ["Result", "compile", "export", "run", "tune"]


def __getattr__(name: str) -> object:
    """The API needs NumPy, which the command can do without, so it is imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'lowerlab' has no attribute {name!r}")
    return getattr(importlib.import_module("lowerlab.api"), name)
