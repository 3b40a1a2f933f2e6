"""The values that the entry is called with: those that the user gave, checked, and the rest drawn from the seed."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence

import numpy as np

from compiler.ir.expr import Var
from compiler.ir.graph import GraphFunction
from compiler.ir.module import Module
from compiler.ir.origin import fault
from compiler.ir.sizes import evaluate_size
from compiler.ir.visit import used_vars
from compiler.job.arrays import Array
from compiler.job.diagnostic import Diagnostic, DiagnosticError
from compiler.job.options import Options
from compiler.reference.binding import bind_sizes, shapes_of
from compiler.reference.entry import Parameter, entry_parameters
from compiler.reference.graph_usage import graph_needs
from compiler.reference.loop_usage import loop_needs
from compiler.reference.needs import Need, draw


def draw_inputs(
    module: Module, given: Mapping[str, Array], options: Options
) -> tuple[dict[str, Array], list[Diagnostic]]:
    """A value for each parameter of the entry, by name, and notes on what had to be chosen."""
    params = entry_parameters(module)
    _refuse_unknown_names(params, given)
    values = {param.name: _checked(param, given[param.name]) for param in params if param.name in given}
    values = _constants(module, params) | values
    sizes, notes = bind_sizes(params, values, options.dim)
    shapes = shapes_of(params, sizes)
    for param in params:
        if param.name not in values and (implied := _implied(param, shapes[param.name], sizes)) is not None:
            values[param.name] = implied
    if len(values) < len(params):
        for param, need in zip(params, _needs(module, sizes), strict=True):
            if param.name not in values:
                values[param.name] = draw(param.name, shapes[param.name], param.dtype, need, options.seed)
    return {param.name: values[param.name] for param in params}, notes


def complete(module: Module, values: Mapping[str, Array]) -> dict[str, Array]:
    """Takes the inputs of an earlier stage to this one, whose entry may also take constants and outputs."""
    params = entry_parameters(module)
    known = _constants(module, params)
    known |= {param.name: np.asarray(values[param.name], param.dtype.name) for param in params if param.name in values}
    for param in params:
        if param.name in known and len(param.shape) == 1:
            known[param.name] = known[param.name].reshape(-1)
    sizes, _ = bind_sizes(params, known, {})
    shapes = shapes_of(params, sizes)
    for param in params:
        if param.name not in known:
            implied = _implied(param, shapes[param.name], sizes)
            assert implied is not None, f"there is no value for the parameter {param.name}"
            known[param.name] = implied
    return {param.name: known[param.name] for param in params}


def seeded_names(module: Module, given: Mapping[str, Array], options: Options) -> list[str]:
    """The parameters whose values we made up."""
    params = entry_parameters(module)
    sizes = used_vars(tuple(size for param in params for size in param.shape))
    fixed = {*given, *_constants(module, params), *options.dim}
    return [param.name for param in params if not (param.name in fixed or param.is_output or param.number in sizes)]


def _constants(module: Module, params: Sequence[Parameter]) -> dict[str, Array]:
    if isinstance(module.functions[module.entry], GraphFunction):  # it refers to constants directly
        return {}
    return {param.name: module.constants[param.name] for param in params if param.name in module.constants}


def _implied(param: Parameter, shape: tuple[int, ...], sizes: Mapping[Var, int]) -> Array | None:
    if param.is_output:
        return np.zeros(shape, param.dtype.name)
    size = evaluate_size(param.number, sizes) if param.number else None
    return None if size is None else np.array(size, param.dtype.name)


def _needs(module: Module, sizes: Mapping[Var, int]) -> list[Need]:
    entry = module.functions[module.entry]
    if isinstance(entry, GraphFunction):
        return graph_needs(module, entry, sizes, Need(), {})
    return loop_needs(module, module.loop_function(module.entry), sizes)


def _refuse_unknown_names(params: Sequence[Parameter], given: Mapping[str, Array]) -> None:
    names = [param.name for param in params]
    for name in given:
        if name not in names:
            fix = (
                f"Key each array by a parameter's name: {', '.join(f'`{each}`' for each in names) or 'there is none'}."
            )
            if close := difflib.get_close_matches(name, names, n=1):
                fix = f"Did you mean `{close[0]}`? {fix}"
            message = f"The inputs hold an array `{name}`, but the entry function has no such parameter."
            raise DiagnosticError(Diagnostic(code="undefined-name", message=message, fix=fix))


def _checked(param: Parameter, given: Array) -> Array:
    """The array in the parameter's type, in C order and this machine's byte order."""
    array, name = np.asarray(given), param.name
    if array.ndim != len(param.shape):
        wanted = f"has rank {len(param.shape)}" if param.shape else "is a single number"
        message = f"The input `{name}` has shape {array.shape}, but the parameter {wanted}."
        fix = f"Give an array with {len(param.shape)} axes." if param.shape else f"Give a 0-d array, as in `{name}=3`."
        raise fault(param.origin, "shape-mismatch", message, fix)
    if array.dtype.name != param.dtype.name and not (array.ndim == 0 and _survives(array, param)):
        found = array.dtype.name if array.ndim else f"the {array.dtype.name} {array}"
        message = f"The input `{name}` is {found}, but the parameter is {param.dtype}."
        raise fault(param.origin, "dtype-mismatch", message, f'Convert it with `.astype("{param.dtype}")`.')
    return np.asarray(array, param.dtype.name, order="C")


def _survives(scalar: Array, param: Parameter) -> bool:
    """Whether a scalar of another type keeps its value. A float may be rounded to a float, though not to infinity."""
    if scalar.dtype.kind not in "biuf":
        return False
    with np.errstate(all="ignore"):
        converted = scalar.astype(param.dtype.name)
    if scalar.dtype.kind == "f" and param.dtype.is_float:
        return bool(np.isfinite(converted) == np.isfinite(scalar))
    return bool(converted.item() == scalar.item())
