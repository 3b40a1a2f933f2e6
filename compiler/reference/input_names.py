"""Keys the inputs by parameter, where they came keyed by a model's own names, or as one array with no name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from compiler.common.arrays import UNNAMED, pack_arrays, unpack_given
from compiler.common.diagnostic import DiagnosticError
from compiler.ir.module import Module
from compiler.ir.printer.expressions import python_names
from compiler.job.submission import Submission
from compiler.reference.entry import entry_parameters


def name_inputs(module: Module, submission: Submission, aliases: Mapping[str, str]) -> Submission:
    if submission.inputs is None:
        return submission
    given = unpack_given(submission.inputs)
    params = [param.name for param in entry_parameters(module)]
    keys: dict[str, str] = {}
    for key in given:
        candidates = [_only_input(module)] if key == UNNAMED else [aliases.get(key), key, python_names().fresh(key)]
        name = next((each for each in candidates if each and each in params), key)
        if name in keys:
            message = f"The inputs `{keys[name]}` and `{key}` both stand for the parameter `{name}`."
            raise DiagnosticError.saying("bad-input", message, "Leave one of them out.")
        keys[name] = key
    if all(name == key for name, key in keys.items()):
        return submission
    return replace(submission, inputs=pack_arrays({name: given[key] for name, key in keys.items()}))


def _only_input(module: Module) -> str:
    inputs = [
        param.name for param in entry_parameters(module) if not (param.is_output or param.name in module.constants)
    ]
    if len(inputs) == 1:
        return inputs[0]
    listed = ", ".join(f"`{name}`" for name in inputs[:8]) + ", ..." * (len(inputs) > 8)
    message = f"A .npy file holds one array with no name, but the program takes {listed or 'no input'}."
    fix = f'Name it, as in `numpy.savez("inputs.npz", {inputs[0]}=array)`.' if inputs else "Leave the file out."
    raise DiagnosticError.saying("bad-input", message, fix)
