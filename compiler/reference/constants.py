"""Gives data to the constants that a text only names: the submitted array if there is one, or else a stand-in."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compiler.common.arrays import Array, pack_arrays, retyped, unpack_given
from compiler.common.diagnostic import Diagnostic
from compiler.common.number_types import is_float
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.module import Blank, Module
from compiler.ir.origin import NOWHERE, diagnostic_at, fault, require_within, unsupported
from compiler.ir.printer.graph import is_printed
from compiler.ir.signature import parameters
from compiler.job.submission import Submission
from compiler.reference.entry import entry_parameters
from compiler.reference.graph_usage import graph_needs
from compiler.reference.loop_usage import loop_needs
from compiler.reference.needs import Need
from compiler.reference.seeding import Recipe

_NAMED_IN_NOTE = 4


class Filled(NamedTuple):
    module: Module  # with data for every constant
    inputs: bytes | None  # without the arrays that were for constants
    weights: dict[str, Array]  # the constants that came from a model or from the submission's own
    from_inputs: dict[str, Array]
    stand_ins: dict[str, Recipe]  # also those that this stage of a program was computed from
    notes: list[Diagnostic]

    def needed_by(self, stage: Module) -> dict[str, Array]:
        """What must be submitted beside a stage's text. It draws the stand-ins again, and so says that they are."""
        drawn = {name: self.module.constants.get(name) for name in self.stand_ins}
        named = unprinted_constants(stage).items()
        return {name: array for name, array in named if array is not drawn.get(name)} | self.from_inputs


def fill_constants(
    module: Module, submission: Submission, weights: Mapping[str, Array], recorded: Mapping[str, Recipe]
) -> Filled:
    """`weights` are those of a model that has just been imported. `recorded` are the stand-ins that the text lists."""
    blanks = _blanks(module)
    _check_room(blanks)
    kept = unpack_given(submission.constants) | dict(weights)
    inputs = unpack_given(submission.inputs) if blanks or kept else {}
    params = {param.name for param in entry_parameters(module)} if inputs else set()
    taken = {
        name: inputs.pop(name)
        for name in list(inputs)
        if name in blanks or (name not in params and _is_kept(inputs[name], kept.get(name)))  # a pass has used it up
    }
    given = kept | taken
    given |= {name: _checked(name, blank, given[name]) for name, blank in blanks.items() if name in given}
    data = {name: given[name] for name in blanks if name in given}
    data |= {name: np.empty(each.shape, each.dtype.name) for name, each in blanks.items() if 0 in each.shape}
    missing = {name: blank for name, blank in blanks.items() if name not in data}
    stand_ins = {name: recipe for name, recipe in recorded.items() if name not in data}
    needs = _needs(module) if missing else {}
    for name, blank in missing.items():
        if name not in stand_ins or not stand_ins[name].fits(blank.shape):
            need = Need(*blank.between) if blank.between else needs.get(name, Need())
            stand_ins[name] = Recipe(**vars(need), shape=blank.shape)
        data[name] = stand_ins[name].follow(name, blank.shape, blank.dtype, submission.options.seed)
    if blanks:
        module = module.replace(constants={**module.constants, **{name: data[name] for name in blanks}}, blanks={})
    return Filled(
        module,
        pack_arrays(inputs) if taken else submission.inputs,
        weights={name: given[name] for name in blanks if name in kept and name not in taken},
        from_inputs={name: given[name] for name in taken},
        stand_ins=stand_ins,
        notes=[_stand_in_note(list(stand_ins), missing)] if stand_ins else [],
    )


def _is_kept(array: Array, kept: Array | None) -> bool:
    return kept is not None and np.array_equal(array, kept, equal_nan=is_float(array.dtype) and is_float(kept.dtype))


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
    array = retyped(array, blank.dtype.name)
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


def _stand_in_note(names: Sequence[str], missing: Mapping[str, Blank]) -> Diagnostic:
    listed = ", ".join(f"`{name}`" for name in names[:_NAMED_IN_NOTE])
    others = f" and {len(names) - _NAMED_IN_NOTE} more" if len(names) > _NAMED_IN_NOTE else ""
    message = (
        f"{'The text has' if missing else 'The program that this stage came from had'} no data for {listed}{others}, "
        "so stand-in values were drawn from the seed. "
        "The outputs are checked with those values, and are not the original model's."
    )
    origin, fix = NOWHERE, "Give that program its real arrays, and go on from this stage of it."
    if missing:
        first, blank = next(iter(missing.items()))
        origin = blank.origin
        fix = f"Put the real arrays in `--inputs`, by name: `{first}` is {blank.dtype} of shape {blank.shape}."
    caveat = "seeded stand-in weights were used"
    return diagnostic_at(origin, "stand-in-constants", message, fix, severity="note", caveat=caveat)
