"""Evaluates a module at any stage, without the code generators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from compiler.common.arrays import Array
from compiler.ir.expr import Buffer
from compiler.ir.graph import GraphFunction
from compiler.ir.module import LoopFunction, Module
from compiler.ir.signature import output_keys, parameters, shape_holders, written_parameters
from compiler.reference.budget import Skipped
from compiler.reference.graph import evaluate_graph
from compiler.reference.inputs import complete
from compiler.reference.interpreter import Interpreter
from compiler.reference.lanes import Value
from compiler.reference.memory import BufferMemory, Region
from compiler.reference.run import Evaluation
from compiler.results.open_shapes import filled_part, more_room


def evaluate(module: Module, values: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs by key. `values` is left as it is, and may be that of an earlier stage.

    Raises DiagnosticError if the program is at fault, and Skipped if it is too large.
    """
    return run_evaluation(Evaluation(module), values)


def run_evaluation(run: Evaluation, values: Mapping[str, Array]) -> dict[str, Array]:
    """The same, with the settings of `run`, which also keeps what was noticed."""
    # Once glibc has seen a large block freed, it keeps smaller ones, where it would hand each temporary back to the
    # kernel and fault it in again. That costs a third of the time of a large matmul.
    np.empty(1 << 24, np.uint8)
    try:
        return _call_entry(run, complete(run.module, values))
    except MemoryError:
        raise Skipped("evaluating the program would take more memory than this job may use") from None
    finally:
        run.memories.clear()


def _call_entry(run: Evaluation, values: dict[str, Array]) -> dict[str, Array]:
    module = run.module
    if isinstance(module.functions[module.entry], GraphFunction):
        return evaluate_graph(run, values, lambda name, arrays: _call(run, module.loop_function(name), arrays))
    entry = module.loop_function(module.entry)
    keys = output_keys(module, entry)
    for name in {*keys, *(buffer.name for buffer in written_parameters(module, entry))}:
        values[name] = values[name].copy()
    returned = _call(run, entry, list(values.values()))
    shapes = {name: values[holder].tolist() for name, holder in shape_holders(entry).items()}
    if larger := {name: room for name, shape in shapes.items() if (room := more_room(values[name], shape)) is not None}:
        values |= larger
        _call(run, entry, list(values.values()))
    values |= {name: filled_part(values[name], shape) for name, shape in shapes.items()}
    return {key: values[name] for name, key in keys.items()} if returned is None else {"0": returned}


def _call(run: Evaluation, function: LoopFunction, arrays: Sequence[Array]) -> Array | None:
    """Runs a loop function in place, and gives the scalar that it returns."""
    written = written_parameters(run.module, function)
    arguments: list[Region | Value] = []
    results = []
    with np.errstate(all="ignore"):
        for param, array in zip(parameters(function), arrays, strict=True):
            working = np.asarray(array, run.numpy_type(param.dtype), order="C")
            if isinstance(param, Buffer):
                run.memories[param] = BufferMemory.over(param, working)
                arguments.append(Region(param, working.shape, param))
                if param in written and working is not array:
                    results.append((array, working))
            else:
                arguments.append(working[()])
        interpreter = Interpreter(run)
        interpreter.call(function, arguments)
        for array, working in results:
            array[...] = working
    run.memories.clear()
    return np.asarray(interpreter.returned, function.returns.name) if function.returns else None
