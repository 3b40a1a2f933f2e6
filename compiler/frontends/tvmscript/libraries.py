"""`T.call_library`. A library's routines are the only foreign code that a program can reach this way."""

from __future__ import annotations

import ast

from compiler.frontends.tvmscript.expressions import read_value
from compiler.frontends.tvmscript.operands import as_integer, plain
from compiler.frontends.tvmscript.scope import Scope
from compiler.ir.expr import Buffer, Pointer
from compiler.ir.origin import fault
from compiler.ir.stmt import CallLibrary
from compiler.libraries.table import ROUTINES
from compiler.ops.sizes import volume


def read_library_call(node: ast.Call, scope: Scope) -> CallLibrary:
    origin, values = scope.origin(node), [read_value(arg, scope) for arg in node.args]
    names = [each for each in values[:2] if isinstance(each, str)]
    routine = ROUTINES.get(".".join(names)) if len(names) == 2 else None
    if routine is None:
        known = " or ".join(f'`"{each.library}", "{each.name}"`' for each in ROUTINES.values())
        raise fault(origin, "undefined-name", "This names no routine of a library.", f"Begin the call with {known}.")
    parameters = [*(each.name for each in routine.buffers), *routine.integers]
    if len(values) != 2 + len(parameters) or node.keywords:
        message = f"`{routine.full_name}` takes {len(parameters)} arguments, by position."
        raise fault(origin, "syntax", message, f"Pass {', '.join(f'`{name}`' for name in parameters)}.")
    given = dict(zip(parameters, values[2:], strict=True))
    integers = {name: plain(as_integer(given[name], origin, f"`{name}`")) for name in routine.integers}
    buffers = []
    for parameter in routine.buffers:
        value = given[parameter.name]
        buffer = value.buffer if isinstance(value, Pointer) else value
        if not isinstance(buffer, Buffer) or buffer.dtype is not parameter.dtype:
            message = f"`{routine.full_name}` needs a {parameter.dtype} buffer for `{parameter.name}`."
            raise fault(origin, "dtype-mismatch", message, "Pass a buffer of that type.")
        lacking = (volume([integers[name] for name in parameter.shape]) - volume(buffer.shape)).constant
        if lacking is not None and lacking > 0:
            message = (
                f"`{buffer.name}` has {lacking} fewer elements than the {' * '.join(parameter.shape)} that "
                f"`{routine.full_name}` needs for `{parameter.name}`."
            )
            raise fault(origin, "shape-mismatch", message, "Pass the sizes that the buffers really have.")
        buffers.append(buffer)
    for parameter, buffer in zip(routine.buffers, buffers, strict=True):
        if parameter.is_written and buffers.count(buffer) > 1:
            message = f"`{routine.full_name}` would overwrite `{buffer.name}` while other work-items still read it."
            raise fault(origin, "data-race", message, f"Give `{parameter.name}` a buffer of its own.")
    return routine.call(buffers, list(integers.values()), origin)
