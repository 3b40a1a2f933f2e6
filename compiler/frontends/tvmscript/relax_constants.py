"""Reads constant tensors: `R.const(...)` in a function, and the `I.constant(...)` lines of a printed module."""

from __future__ import annotations

import ast
from functools import cached_property

import numpy as np

from compiler.frontends.tvmscript.expressions import call_with, read_arguments
from compiler.frontends.tvmscript.operands import is_number, natural_dtype
from compiler.frontends.tvmscript.relax_types import MAX_RANK, element_type
from compiler.frontends.tvmscript.scope import Scope, Value, suggestion
from compiler.ir import build
from compiler.ir.dtype import BOOL, SCALAR_TYPES, DType, promote
from compiler.ir.expr import FloatConst, IntConst
from compiler.ir.graph import Constant, Number, TensorType
from compiler.ir.origin import Origin, fault
from compiler.ir.printer.expressions import python_names
from compiler.job.arrays import Array


class Constants:
    """The arrays of one module. Each will become a parameter of the entry, so it is named unlike any parameter."""

    def __init__(self, tree: ast.Module) -> None:
        self.arrays: dict[str, Array] = {}
        self._tree = tree
        self._names = python_names()

    def declare(self, node: ast.Call, scope: Scope) -> None:
        def declare(name: Value, value: Value, dtype: Value) -> None:
            if not isinstance(name, str) or self._names.fresh(name) != name:
                raise scope.fault(node, "syntax", "A constant needs a name of its own.", 'Use one such as "weight".')
            self.arrays[name] = _read_array(value, dtype, scope.origin(node))

        call_with(declare, node, scope, *read_arguments(node, scope))

    def read(self, node: ast.Call, scope: Scope, hint: str) -> Constant | Number:
        origin = scope.origin(node)

        def const(value: Value, dtype: Value = None) -> Array:
            return _read_array(value, dtype, origin)

        array = call_with(const, node, scope, *read_arguments(node, scope))
        if array.ndim == 0:
            return Number(build.const(array.item(), SCALAR_TYPES[array.dtype.name], origin), origin=origin)
        while (name := self._names.fresh(hint)) in self._parameter_names:
            pass
        self.arrays[name] = array
        return self.named(name, origin)

    def named(self, name: Value, origin: Origin) -> Constant:
        if not isinstance(name, str) or name not in self.arrays:
            fix = suggestion(str(name), self.arrays) or f'Add `I.constant("{name}", [...], "float32")` to the class.'
            raise fault(origin, "undefined-name", f"The module has no constant `{name}`.", fix)
        array = self.arrays[name]
        shape = tuple(build.index(size, origin) for size in array.shape)
        return Constant(name, TensorType(shape, SCALAR_TYPES[array.dtype.name]), origin=origin)

    @cached_property
    def _parameter_names(self) -> set[str]:
        return {node.arg for node in ast.walk(self._tree) if isinstance(node, ast.arg)}


def _read_array(value: Value, dtype: Value, origin: Origin) -> Array:
    shape, level = [], [value]
    while level and all(isinstance(row, tuple) and len(row) == len(level[0]) for row in level):
        shape.append(len(level[0]))
        level = [each for row in level for each in row]
    numbers = [each.value if isinstance(each, IntConst | FloatConst) else each for each in level]
    if not all(map(is_number, numbers)) or len(shape) > MAX_RANK:
        fix = "Give a number, or nested lists of numbers whose rows have one length."
        raise fault(origin, "syntax", "This is not the data of a tensor.", fix)
    element: DType = BOOL
    if dtype is None:
        for each in level or [0.0]:
            element = promote(element, natural_dtype(each, origin))
    else:
        element = element_type(dtype, origin)
    for each in numbers if element.is_integer else ():
        if not element.lowest <= each <= element.highest:
            raise fault(origin, "dtype-mismatch", f"{each} does not fit in {element}.", "Use a wider type.")
    with np.errstate(over="ignore"):
        return np.array(numbers, element.name).reshape(shape)
