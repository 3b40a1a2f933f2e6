"""Gives data to the constants that a text only names: the submitted array if there is one, or else a stand-in."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.module import Blank, Module
from compiler.ir.origin import diagnostic_at, fault, require_within, unsupported
from compiler.ir.printer.graph import is_printed
from compiler.ir.signature import parameters
from compiler.job.arrays import Array, pack_arrays, unpack_given
from compiler.job.diagnostic import Diagnostic
from compiler.job.submission import Submission
from compiler.reference.graph_usage import graph_needs
from compiler.reference.loop_usage import loop_needs
from compiler.reference.needs import Need, draw

_NAMED_IN_NOTE = 4


def fill_constants(
    module: Module, submission: Submission, weights: Mapping[str, Array]
) -> tuple[Module, Submission, list[Diagnostic]]:
    """The module with data for every constant, the submission without the inputs that were used for it, and notes.

    `weights` are those of a model that has just been imported.
    """
    blanks = _blanks(module)
    if not blanks:
        return module, submission, []
    _check_room(blanks)
    kept, inputs = unpack_given(submission.constants), unpack_given(submission.inputs)
    kept |= weights
    taken = {name: inputs.pop(name) for name in blanks if name in inputs and name not in kept}
    if taken:
        submission = replace(submission, inputs=pack_arrays(inputs))
    given = kept | taken
    data = {name: _checked(name, blank, given[name]) for name, blank in blanks.items() if name in given}
    data |= {name: np.empty(each.shape, each.dtype.name) for name, each in blanks.items() if 0 in each.shape}
    missing = {name: blank for name, blank in blanks.items() if name not in data}
    needs = _needs(module) if missing else {}
    for name, blank in missing.items():
        data[name] = draw(name, blank.shape, blank.dtype, needs.get(name, Need()), submission.options.seed)
    filled = module.replace(constants={**module.constants, **{name: data[name] for name in blanks}}, blanks={})
    return filled, submission, [_stand_in_note(missing)] if missing else []


def unprinted_constants(module: Module) -> dict[str, Array]:
    """What must be submitted beside the module's text for that to mean the same."""
    return {name: array for name, array in module.constants.items() if not is_printed(array)}


def _blanks(module: Module) -> dict[str, Blank]:
    blanks = dict(module.blanks)
    for function in g.graph_functions(module):
        operands = [*(body.result for body in g.bodies(function)), *(each.value for each in g.all_bindings(function))]
        for constant in (each for operand in operands for each in g.constants_read(operand)):
            if constant.name in module.constants:
                continue
            shape = tuple(size for size in map(build.int_value, constant.type.shape) if size is not None)
            if len(shape) < len(constant.type.shape):
                raise unsupported(constant.origin, "a constant of a symbolic shape", "Give each size as a number.")
            blanks.setdefault(constant.name, Blank(shape, constant.type.dtype, constant.origin))
    return blanks


def _check_room(blanks: Mapping[str, Blank]) -> None:
    total = 0
    for blank in blanks.values():
        total += math.prod(max(size, 1) for size in blank.shape) * blank.dtype.bytes
        require_within(blank.origin, "tensor_mb", "With this one, the constants take", total)


def _checked(name: str, blank: Blank, array: Array) -> Array:
    if array.shape != blank.shape:
        message = f"The constant `{name}` has shape {blank.shape} here, but the array given for it has {array.shape}."
        raise fault(blank.origin, "shape-mismatch", message, "Make them agree, or rename it to get stand-in values.")
    if array.dtype.name != blank.dtype.name:
        message = f"The constant `{name}` is {blank.dtype} here, but the array given for it is {array.dtype.name}."
        raise fault(blank.origin, "dtype-mismatch", message, f'Convert the array with `.astype("{blank.dtype}")`.')
    return np.asarray(array, blank.dtype.name, order="C")


def _needs(module: Module) -> dict[str, Need]:
    entry = module.functions[module.entry]
    if isinstance(entry, g.GraphFunction):
        found: dict[str, Need] = {}
        graph_needs(module, entry, {}, Need(), found)
        return found
    lowered = module.loop_function(module.entry)
    return {each.name: need for each, need in zip(parameters(lowered), loop_needs(module, lowered, {}), strict=True)}


def _stand_in_note(missing: Mapping[str, Blank]) -> Diagnostic:
    (first, blank), *_ = missing.items()
    names = ", ".join(f"`{name}`" for name in list(missing)[:_NAMED_IN_NOTE])
    others = f" and {len(missing) - _NAMED_IN_NOTE} more" if len(missing) > _NAMED_IN_NOTE else ""
    message = (
        f"The text has no data for {names}{others}, so stand-in values were drawn from the seed. "
        "The outputs are checked with those values, and are not the original model's."
    )
    fix = f"Put the real arrays in `--inputs`, by name: `{first}` is {blank.dtype} of shape {blank.shape}."
    return diagnostic_at(blank.origin, "stand-in-constants", message, fix, severity="note")
