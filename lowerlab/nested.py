"""Arguments that hold their tensors in tuples, lists and dictionaries. A program takes each tensor by itself."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def flat_names(values: Mapping[Any, Any]) -> dict[str, Any]:
    """As PyTorch's exporters name them: `past[1]["key"]` is `past_1_key`. None is no input."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if (items := _items(value)) is not None:
            flat |= flat_names({f"{name}_{key}": each for key, each in items})
        elif value is not None:
            flat[str(name)] = value
    return flat


def leaves(values: Sequence[Any]) -> list[Any]:
    return list(flat_names(dict(enumerate(values))).values())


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
