"""Builds a module of graph functions one call at a time. Importers of every format share it.

builder = Builder()
with builder.at(origin, "hidden"):
    hidden = builder.call("nn.relu", builder.call("add", x, 1.0))
module = builder.module(builder.function("main", [x], hidden, origin))
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from compiler.common.arrays import Array
from compiler.frontends.closures import close_over
from compiler.frontends.equal_sizes import shapes_to_agree
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import SCALAR_TYPES, DType
from compiler.ir.expr import Expr
from compiler.ir.module import Function, Module, TargetKind
from compiler.ir.origin import NOWHERE, Origin, fault, unsupported
from compiler.ir.printer.expressions import python_names
from compiler.ops.attributes import make_call
from compiler.ops.calls import type_of
from compiler.ops.sizes import as_size, same_shape, volume
from compiler.ops.table import OPERATORS, label

MAX_TUPLE_LEAVES = 4096


class Builder:
    """Each method checks what it is given, so a mistake is a diagnostic at the current origin."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        """No constant or inner function gets a `reserved` name. Reserve the entry's own, and its parameters'."""
        self.origin = NOWHERE
        self.bindings: list[g.Binding] = []
        self.functions: dict[str, Function] = {}
        self.constants: dict[str, Array] = {}
        self._hint = "lv"
        self._names = python_names()
        for name in reserved:
            self._names.fresh(name)

    @contextmanager
    def at(self, origin: Origin, name: str = "lv") -> Iterator[None]:
        """What is built inside comes from this place, and is called by this name."""
        before, self.origin, self._hint = (self.origin, self._hint), origin, name
        try:
            yield
        finally:
            self.origin, self._hint = before

    def bind(self, value: g.GraphCall | g.Operand) -> g.GraphVar:
        var = g.GraphVar(self._hint, type_of(value, Module(self.functions, "")), origin=self.origin)
        self.bindings.append(g.Binding(var, value, origin=self.origin))
        return var

    def call(self, operator: str, /, *inputs: g.Operand | float, **attributes: Any) -> g.GraphVar:
        """Applies an operator by its Relax name. A bare number takes the type of the last tensor beside it."""
        tensors = [each for each in inputs if isinstance(each, g.Operand)]
        args = [each if isinstance(each, g.Operand) else self.number(each, self.dtype(tensors[-1])) for each in inputs]
        plain = {name: _plain(value) for name, value in attributes.items()}
        call = make_call(OPERATORS[operator], tuple(args), plain, self.origin)
        if shapes := shapes_to_agree(call):
            remaining = iter(shapes)
            cast = (g.map_leaves(arg, lambda leaf: self.match_cast(leaf, next(remaining))) for arg in args)
            call = call.replace(args=tuple(cast))
        return self.bind(call)

    def match_cast(self, tensor: g.Operand, shape: Sequence[Expr]) -> g.Operand:
        """The tensor under other names for its sizes. The compiled program checks that they are equal."""
        if same_shape(self.shape(tensor), shape):
            return tensor
        return self.bind(g.MatchCast((tensor,), tuple(shape), origin=self.origin))

    def place(
        self, how: Literal["to_vdevice", "hint_on_device", "on_device"], value: g.Operand, device: TargetKind
    ) -> g.Operand:
        return g.map_leaves(value, lambda leaf: self.bind(g.Place(how, (leaf,), device, origin=self.origin)))

    def choose(
        self, condition: g.Operand, then: Callable[[], g.Operand], otherwise: Callable[[], g.Operand]
    ) -> g.GraphVar:
        """An `if`. Each callback builds one branch, and returns its value."""
        branches = []
        for build_branch in (then, otherwise):
            with self.body():
                result = build_branch()
                origin = self.bindings[-1].origin if self.bindings else self.origin
                branches.append(g.Branch(tuple(self.bindings), result, origin, origin=origin))
        return self.bind(g.IfElse(condition, *branches, origin=self.origin))

    def tuple_of(self, fields: Iterable[g.Operand]) -> g.Tuple:
        made = g.Tuple(tuple(fields), origin=self.origin)
        if len(g.leaf_types(made.type)) > MAX_TUPLE_LEAVES:
            message = f"A tuple is limited to {MAX_TUPLE_LEAVES:,} values, nested ones included."
            raise fault(self.origin, "limit-exceeded", message, "Use fewer, larger tensors.")
        return made

    def number(self, value: float, dtype: DType) -> g.Number:
        return g.Number(build.const(value, dtype, self.origin), origin=self.origin)

    def constant(self, array: Array, name: str = "const") -> g.Constant | g.Number:
        if array.dtype.name not in SCALAR_TYPES:
            raise unsupported(self.origin, f"tensors of type {array.dtype}", "Use a type such as float32 or int32.")
        dtype = SCALAR_TYPES[array.dtype.name]
        if array.ndim == 0:
            return self.number(array.item(), dtype)
        made = self.constant_without_data(g.TensorType(self.sizes(array.shape), dtype), name)
        self.constants[made.name] = array
        return made

    def constant_without_data(self, tensor: g.TensorType, name: str = "const") -> g.Constant:
        return g.Constant(self._names.fresh(name), tensor, origin=self.origin)

    def sizes(self, shape: Iterable[int | Expr]) -> tuple[Expr, ...]:
        return tuple(size if isinstance(size, Expr) else build.index(size, self.origin) for size in shape)

    def product(self, sizes: Iterable[int | Expr]) -> Expr:
        return as_size(volume(self.sizes(sizes)), self.origin)

    def tensor_type(self, operand: g.Operand) -> g.TensorType:
        if not isinstance(given := operand.type, g.TensorType):
            message = f"A tensor is needed here, but {label(operand)} is a tuple."
            raise fault(self.origin, "dtype-mismatch", message, "Pick one of its items.")
        return given

    def shape(self, tensor: g.Operand) -> tuple[Expr, ...]:
        return self.tensor_type(tensor).shape

    def rank(self, tensor: g.Operand) -> int:
        return len(self.shape(tensor))

    def dtype(self, tensor: g.Operand) -> DType:
        return self.tensor_type(tensor).dtype

    @contextmanager
    def body(self) -> Iterator[None]:
        """Sets the bindings so far aside, while those of a branch or of an inner function are built."""
        around, self.bindings = self.bindings, []
        try:
            yield
        finally:
            self.bindings = around

    def function(
        self, name: str, params: Iterable[g.GraphVar], result: g.Operand, origin: Origin, **attributes: Any
    ) -> g.GraphFunction:
        """A function of the current bindings."""
        return g.GraphFunction(
            name,
            tuple(params),
            tuple(self.bindings),
            result,
            return_origin=self.bindings[-1].origin if self.bindings else origin,
            unannotated=frozenset(binding.var for binding in self.bindings),
            origin=origin,
            **attributes,
        )

    def lift(self, function: g.GraphFunction) -> tuple[str, tuple[g.Operand, ...]]:
        """Adds an inner function to the module. Returns its name, and the operands to pass after its own arguments."""
        closed, captured = close_over(function)
        name = self._names.fresh(function.name)
        self.functions[name] = closed.replace(name=name)
        return name, captured

    def module(self, entry: g.GraphFunction) -> Module:
        if not g.leaf_types(entry.result.type):
            raise unsupported(entry.origin, "an entry function that returns no tensor", "Return one tensor or more.")
        return Module(self.functions | {entry.name: entry}, entry.name, self.constants)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return tuple(map(_plain, value))
    return value.name if isinstance(value, DType) else value
