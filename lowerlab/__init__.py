"""A Compiler Explorer for tensor compilers. In Python, call `run`, `compile`, `load`, `tune`, `export` or `capture`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lowerlab.api import Result, compile, export, run, tune
    from lowerlab.capture_block import Capture, capture
    from lowerlab.loading import Compiled, load

__all__ = ["Capture", "Compiled", "Result", "capture", "compile", "export", "load", "run", "tune"]

_HOMES = {"Capture": "capture_block", "capture": "capture_block", "Compiled": "loading", "load": "loading"}


def __getattr__(name: str) -> object:
    """The API needs NumPy, which the command can do without, so it is imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'lowerlab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lowerlab.{_HOMES.get(name, 'api')}"), name)
