"""A library's routine, by the NumPy meaning that is declared for it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from compiler.common.diagnostic import DiagnosticError
from compiler.ir.expr import Pointer
from compiler.ir.origin import fault
from compiler.ir.stmt import CallLibrary
from compiler.libraries.table import routine_of
from compiler.reference.lanes import Mask

if TYPE_CHECKING:
    from compiler.reference.interpreter import Interpreter


def call_library(interpreter: Interpreter, call: CallLibrary, mask: Mask) -> None:
    routine = routine_of(call)
    roots = [interpreter.regions[arg.buffer].root for arg in call.args if isinstance(arg, Pointer)]
    memories = [interpreter.run.memories[root] for root in roots]
    integers = [int(interpreter.value(arg, mask)) for arg in call.args[len(roots) :]]
    try:
        shapes = routine.shapes(integers, [memory.size for memory in memories])
    except DiagnosticError as error:
        raise fault(call.origin, error.diagnostic.code, error.diagnostic.message, error.diagnostic.fix) from None
    parts = [(memory, slice(math.prod(shape)), shape) for memory, shape in zip(memories, shapes, strict=True)]
    routine.meaning(*(memory.data[part].reshape(shape) for memory, part, shape in parts), *integers)

    # To see which results rest on memory that nobody wrote, the routine runs again with NaN for it and 0 for the rest.
    if any(memory.written is not None and not memory.written[part].all() for memory, part, _ in parts):
        shadows = [np.zeros(shape) for shape in shapes]
        for shadow, (memory, part, _) in zip(shadows, parts, strict=True):
            if memory.written is not None:
                shadow.reshape(-1)[~memory.written[part]] = np.nan
        routine.meaning(*shadows, *integers)
        for shadow, (memory, part, _) in zip(shadows, parts, strict=True):
            if memory.written is not None:
                memory.written[part] = ~np.isnan(shadow.reshape(-1))
