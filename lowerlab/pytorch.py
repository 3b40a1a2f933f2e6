"""Saves a live PyTorch model as the archive that the compiler reads. Imported only where PyTorch already is."""

from __future__ import annotations

import ast
import inspect
import io
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def is_model(program: object) -> bool:
    return isinstance(program, torch.nn.Module | torch.export.ExportedProgram | torch.jit.ScriptFunction)


def saved(model: Any, inputs: Any) -> tuple[bytes, dict[str, Any] | None]:
    """The archive, and the inputs as arrays under the names that it uses."""
    args, keywords = _arguments(inputs)
    stream = io.BytesIO()
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        forward: Any = ast.parse(model.code).body[0]
        names = [param.arg for param in forward.args.args if param.arg != "self"]
        given = _named(_paired(names, args) | keywords)
        return model.save_to_buffer(), None if inputs is None else given
    if isinstance(model, torch.nn.Module):
        if inputs is None:
            raise TypeError("A PyTorch module needs example inputs to be exported: `lowerlab.run(model, (x,))`.")
        call = inspect.signature(model.forward).bind(*args, **keywords)
        args, keywords = call.args, call.kwargs
        # Export takes one tensor that is passed twice for one input, and a model may write to what it is given.
        model = torch.export.export(model, *tree_map_only(torch.Tensor, torch.clone, (args, keywords)))
        args, keywords = (args, keywords), {}
    with warnings.catch_warnings(action="ignore"):
        torch.export.save(model, stream)
    names = [spec.arg.name for spec in model.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    keywords = {name if name in names else name.lower(): each for name, each in keywords.items()}  # as export does
    return stream.getvalue(), None if inputs is None else _named(_paired(names, tree_leaves(args)) | keywords)


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(inputs, str | os.PathLike):
        inputs = np.load(inputs)
    if isinstance(inputs, Mapping):
        return (), tree_map_only(np.ndarray, torch.tensor, dict(inputs))
    several = () if inputs is None else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    return tree_map_only(np.ndarray, torch.tensor, several), {}


def _paired(names: list[str], args: Any) -> dict[str, Any]:
    if len(args) > len(names):
        raise TypeError(f"The model takes {len(names)} input(s), but is given {len(args)}.")
    return dict(zip(names, args, strict=False))


def _named(values: Mapping[str, Any]) -> dict[str, Any]:
    """A tensor inside an argument is named as in `pair_0`. Anything else is built into the graph."""
    arrays: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            arrays[name] = value.numpy(force=True)
        elif isinstance(value, tuple | list | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            arrays |= _named({f"{name}_{key}": each for key, each in items})
    return arrays
