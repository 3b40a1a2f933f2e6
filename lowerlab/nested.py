"""Arguments that hold their tensors in tuples, lists and dictionaries. A program takes each tensor by itself."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from compiler.common.diagnostic import DiagnosticError


def flat_names(values: Mapping[Any, Any]) -> dict[str, Any]:
    """As PyTorch's exporters name them: `past[1]["key"]` is `past_1_key`. None is no input."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if (items := _items(value)) is not None:
            flat |= flat_names({f"{name}_{key}": each for key, each in items})
        elif value is not None:
            flat[str(name)] = value
    return flat


def in_order_of(names: Sequence[str], args: Sequence[Any]) -> list[Any]:
    """The tensors of these positional arguments. Those in a dictionary go by their keys, to the names that end so."""
    ordered: list[Any] = []
    for arg in args:
        flat = {path.lower(): each for path, each in flat_names({"": arg}).items()}
        paths = list(flat)
        if any(path.strip("_0123456789") for path in paths):
            own = [f"_{name}".lower() for name in names[len(ordered) :][: len(flat)]]
            paths = [max(filter(name.endswith, flat), key=len, default="") for name in own]
        if sorted(paths) != sorted(flat):
            keys, wanted = (
                ", ".join(f"`{name.strip('_')}`" for name in each) for each in (flat, names[len(ordered) :])
            )
            message = f"An argument holds {keys}, but the program's next inputs are {wanted or 'none'}."
            raise DiagnosticError.saying("bad-input", message, "Give each array under its input's name.")
        ordered += (flat[path] for path in paths)
    return ordered


def _items(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """A class that is registered with PyTorch as a container counts too, such as Hugging Face's cache."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple | list):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    trees = sys.modules.get("torch.utils._pytree")
    if trees is None or trees.tree_is_leaf(value):
        return None
    found, _ = trees.tree_flatten_with_path(value, is_leaf=lambda each: each is not value)
    return [(str(key).strip(".[]'"), each) for (key,), each in found]
