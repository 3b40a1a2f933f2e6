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

from lowerlab.nested import flat_names
from lowerlab.tensors import array_of, tensor_of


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
    if inputs is None:
        return stream.getvalue(), None
    # A dictionary's tensors go by their keys, since those may be in another order than in the export.
    parameters = model.module_call_graph[0].signature.forward_arg_names or []
    by_name = _as_exported(dict(zip(parameters, args, strict=False)), names)
    is_named = len(args) <= len(parameters) and by_name.keys() <= set(names)
    given = by_name if is_named else _named(_paired(names, tree_leaves(args)))
    return stream.getvalue(), given | _as_exported(keywords, names)


def _as_exported(values: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    return {name if name in names else name.lower(): each for name, each in _named(values).items()}


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(inputs, str | os.PathLike):
        inputs = np.load(inputs)
    if isinstance(inputs, Mapping):
        return (), tree_map_only(np.ndarray, tensor_of, dict(inputs))
    several = () if inputs is None else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    return tree_map_only(np.ndarray, tensor_of, several), {}


def _paired(names: list[str], args: Any) -> dict[str, Any]:
    if len(args) > len(names):
        raise TypeError(f"The model takes {len(names)} input(s), but is given {len(args)}.")
    return dict(zip(names, args, strict=False))


def _named(values: Mapping[str, Any]) -> dict[str, Any]:
    """What is not a tensor is built into the graph."""
    return {name: array_of(each) for name, each in flat_names(values).items() if isinstance(each, torch.Tensor)}
