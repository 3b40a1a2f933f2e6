"""The values that the entry is called with: those that the user gave, checked, and the rest drawn from the seed."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from compiler.common.arrays import Array, retyped
from compiler.common.counts import counted
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.number_types import is_float, is_numeric
from compiler.ir.expr import Var
from compiler.ir.graph import GraphFunction
from compiler.ir.module import Module
from compiler.ir.origin import fault
from compiler.ir.printer.expressions import python_names
from compiler.ir.sizes import evaluate_size
from compiler.ir.visit import used_vars
from compiler.job.options import Options
from compiler.reference.binding import bind_sizes, shapes_of
from compiler.reference.entry import EntryParameter, entry_parameters
from compiler.reference.graph_usage import graph_needs
from compiler.reference.loop_usage import loop_needs
from compiler.reference.needs import Need
from compiler.reference.seeding import Recipe
from compiler.reference.size_conditions import size_conditions


def draw_inputs(
    module: Module, given: Mapping[str, Array], options: Options, recorded: Mapping[str, Recipe] | None = None
) -> tuple[dict[str, Array], list[Diagnostic]]:
    """A value for each parameter of the entry, by name, and notes on what had to be chosen.

    `recorded` are the recipes that a stage's text has from the program that it came from.
    """
    params = entry_parameters(module)
    values, sizes, notes = _fixed_values(module, params, given, options, recorded or {})
    shapes = shapes_of(params, sizes)
    if len(values) < len(params):
        recipes = _recipes(module, params, sizes, recorded or {})
        for param in params:
            if param.name not in values:
                values[param.name] = recipes[param.name].follow(
                    param.name, shapes[param.name], param.dtype, options.seed
                )
    return {param.name: values[param.name] for param in params}, notes


def input_recipes(
    module: Module, given: Mapping[str, Array], options: Options, recorded: Mapping[str, Recipe]
) -> dict[str, Recipe]:
    """How each input would be drawn, by the name that the printer gives it."""
    params, names = entry_parameters(module), python_names()
    _, sizes, _ = _fixed_values(module, params, given, options, recorded)
    printed = {param.name: names.fresh(param.name) for param in params}
    decided = {param.name for param in params if param.number and evaluate_size(param.number, sizes) is not None}
    return {
        printed[name]: recipe if printed[name] == name else replace(recipe, stream=recipe.stream or name)
        for name, recipe in _recipes(module, params, sizes, recorded).items()
        if name not in decided or name in recorded
    }


def symbolic_sizes(
    module: Module, given: Mapping[str, Array], options: Options, recorded: Mapping[str, Recipe]
) -> dict[str, int]:
    """The value that each would have in a run, by its name."""
    _, sizes, _ = _fixed_values(module, entry_parameters(module), given, options, recorded)
    return {var.name: size for var, size in sizes.items()}


def _fixed_values(
    module: Module,
    params: Sequence[EntryParameter],
    given: Mapping[str, Array],
    options: Options,
    recorded: Mapping[str, Recipe],
) -> tuple[dict[str, Array], dict[Var, int], list[Diagnostic]]:
    """Those that are not drawn, the symbolic sizes, and notes."""
    _refuse_unknown_names(params, given)
    values = {param.name: _checked(param, given[param.name]) for param in params if param.name in given}
    values = _constants(module, params) | values
    for param in params:  # a number that was drawn freely may have become a size, as that of an output
        if param.number and param.name in recorded and param.name not in (*values, *options.dim):
            values[param.name] = recorded[param.name].follow(param.name, (), param.dtype, options.seed)
    sizes, notes = bind_sizes(params, values, options.dim, lambda: size_conditions(module))
    for param in params:
        if param.number and (size := evaluate_size(param.number, sizes)) is not None:
            values.setdefault(param.name, np.array(size, param.dtype.name))
    return values, sizes, notes


def _recipes(
    module: Module, params: Sequence[EntryParameter], sizes: Mapping[Var, int], recorded: Mapping[str, Recipe]
) -> dict[str, Recipe]:
    """One size can bound another parameter's indices, so once any has changed, no recorded recipe is used."""
    shapes, constants = shapes_of(params, sizes), _constants(module, params)
    if not all(recipe.fits(shapes[name]) for name, recipe in recorded.items() if name in shapes):
        recorded = {}
    recipes = {}
    for param, need in zip(params, _needs(module, sizes), strict=True):
        shape = shapes[param.name]
        own = Recipe(shape=shape, zeros=True) if param.is_output else Recipe(**vars(need), shape=shape)
        if param.name not in constants:
            recipes[param.name] = recorded.get(param.name, own)
    return recipes


def complete(module: Module, values: Mapping[str, Array]) -> dict[str, Array]:
    """Takes the inputs of an earlier stage to this one, whose entry may also take constants and outputs."""
    params = entry_parameters(module)
    known = _constants(module, params)
    known |= {param.name: np.asarray(values[param.name], param.dtype.name) for param in params if param.name in values}
    for param in params:
        if param.name in known and len(param.shape) == 1:
            known[param.name] = known[param.name].reshape(-1)
    sizes, _ = bind_sizes([each for each in params if each.number or used_vars(each.shape)], known, {})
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


def _constants(module: Module, params: Sequence[EntryParameter]) -> dict[str, Array]:
    if isinstance(module.functions[module.entry], GraphFunction):  # it refers to constants directly
        return {}
    return {param.name: module.constants[param.name] for param in params if param.name in module.constants}


def _implied(param: EntryParameter, shape: tuple[int, ...], sizes: Mapping[Var, int]) -> Array | None:
    if param.is_output:
        return np.zeros(shape, param.dtype.name)
    size = evaluate_size(param.number, sizes) if param.number else None
    return None if size is None else np.array(size, param.dtype.name)


def _needs(module: Module, sizes: Mapping[Var, int]) -> list[Need]:
    entry = module.functions[module.entry]
    if isinstance(entry, GraphFunction):
        return graph_needs(module, entry, sizes, Need(), {})
    return loop_needs(module, module.loop_function(module.entry), sizes)


def _refuse_unknown_names(params: Sequence[EntryParameter], given: Mapping[str, Array]) -> None:
    names = [param.name for param in params]
    for name in given:
        if name not in names:
            fix = (
                f"Key each array by a parameter's name: {', '.join(f'`{each}`' for each in names) or 'there is none'}."
            )
            if close := difflib.get_close_matches(name, names, n=1):
                fix = f"Did you mean `{close[0]}`? {fix}"
            message = f"The inputs hold an array `{name}`, but the entry function has no such parameter."
            raise DiagnosticError.saying("undefined-name", message, fix)


def _checked(param: EntryParameter, given: Array) -> Array:
    """The array in the parameter's type, in C order and this machine's byte order."""
    array, name = retyped(np.asarray(given), param.dtype.name), param.name
    if array.ndim != len(param.shape):
        wanted = f"has rank {len(param.shape)}" if param.shape else "is a single number"
        message = f"The input `{name}` has shape {array.shape}, but the parameter {wanted}."
        fix = (
            f"Give an array with {counted(len(param.shape), 'axis', 'axes')}."
            if param.shape
            else f"Give a 0-d array, as in `{name}=3`."
        )
        raise fault(param.origin, "shape-mismatch", message, fix)
    if array.dtype.name != param.dtype.name and not (array.ndim == 0 and _survives(array, param)):
        found = array.dtype.name if array.ndim else f"the {array.dtype.name} {array}"
        message = f"The input `{name}` is {found}, but the parameter is {param.dtype}."
        fix = f'Convert it with `.astype("{param.dtype}")`{", after `import ml_dtypes`" * param.dtype.is_emulated}.'
        raise fault(param.origin, "dtype-mismatch", message, fix)
    return np.asarray(array, param.dtype.name, order="C")


def _survives(scalar: Array, param: EntryParameter) -> bool:
    """Whether a scalar of another type keeps its value. A float may be rounded to a float, though not to infinity."""
    if not is_numeric(scalar.dtype):
        return False
    with np.errstate(all="ignore"):
        converted = scalar.astype(param.dtype.name)
    if is_float(scalar.dtype) and param.dtype.is_float:
        return bool(np.isfinite(converted) == np.isfinite(scalar))
    return bool(converted.item() == scalar.item())
