"""Builds a module of graph functions one call at a time.

with builder.at(origin, "hidden"):
    hidden = builder.call("nn.relu", builder.call("add", x, 1.0))
module = builder.module(builder.function("main", [x], hidden, origin))
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import numpy as np

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.frontends.closures import close_over
from compiler.frontends.graph.equal_sizes import shapes_to_agree
from compiler.frontends.nesting import check_tuple
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import INT32, INT64, SCALAR_TYPES, DType
from compiler.ir.expr import Expr, Var
from compiler.ir.module import Function, Module
from compiler.ir.origin import NOWHERE, Origin, fault, unsupported
from compiler.ir.printer.expressions import python_names
from compiler.ops.attributes import make_call
from compiler.ops.calls import type_of
from compiler.ops.loops import working_type
from compiler.ops.sizes import as_size, same_shape, volume
from compiler.ops.table import OPERATORS, label

Size: TypeAlias = int | Expr

TO_THE_END = INT64.highest  # of a slice


class Builder(ABC):
    """Each method checks what it is given, so a mistake is a diagnostic at the current origin.

    Each format has a subclass, which words the diagnostics for its users and adds its own habits.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        """No constant or inner function gets a `reserved` name. Reserve the entry's own, and its parameters'."""
        self.origin = NOWHERE
        self.bindings: list[g.Binding] = []
        self.functions: dict[str, Function] = {}
        self.constants: dict[str, Array] = {}
        self.sizes_read: set[Var] = set()  # from data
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

    # Diagnostics

    def invalid(self, message: str, fix: str) -> DiagnosticError:
        return fault(self.origin, "bad-attribute", message, fix)

    def refuse(self, construct: str, fix: str = "Leave that part out of the exported model.") -> DiagnosticError:
        return unsupported(self.origin, construct, fix)

    def need_choice(self, attribute: str, value: str, choices: Collection[str]) -> None:
        if value not in choices:
            raise self.invalid(f'There is no `{attribute}` "{value}".', f"Use one of {', '.join(choices)}.")

    @abstractmethod
    def not_static(self, size: Expr) -> Exception:
        """What to raise when a converter needs a number for a symbolic size."""

    # Calls

    def bind(self, value: g.GraphCall | g.Operand) -> g.GraphVar:
        var = g.GraphVar(self._hint, type_of(value, Module(self.functions, "")), origin=self.origin)
        self.bindings.append(g.Binding(var, value, origin=self.origin))
        return var

    def call(self, operator: str, /, *inputs: g.Operand | float | None, **attributes: Any) -> g.GraphVar:
        """Applies an operator by its Relax name. A number takes the type of the last tensor, and None is no input."""
        given = [each for each in inputs if each is not None]
        tensors = [each for each in given if isinstance(each, g.Operand)]
        args = [each if isinstance(each, g.Operand) else self.number(each, self.dtype(tensors[-1])) for each in given]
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
        self, how: Literal["to_vdevice", "hint_on_device", "on_device"], value: g.Operand, device: Side
    ) -> g.Operand:
        return g.map_leaves(value, lambda leaf: self.bind(g.Place(how, (leaf,), device, origin=self.origin)))

    def read_size(self, count: g.Operand, name: str = "size") -> Var:
        """The one integer in a tensor, as a size. The host waits for it."""
        size = Var(self._names.fresh(name), dtype=INT64, origin=self.origin)
        self.bind(g.ReadSize((count,), size, origin=self.origin))
        self.sizes_read.add(size)
        return size

    def require(self, condition: Expr, message: str) -> None:
        """A condition on sizes, which the compiled program checks."""
        self.bind(g.AssertOp((g.Scalar(condition, origin=self.origin),), message, origin=self.origin))

    def branch(self, build_result: Callable[[], g.Operand]) -> g.Branch:
        with self.body():
            result = build_result()
            bindings = self.bindings_for(result)
            origin = bindings[-1].origin if bindings else self.origin
            return g.Branch(bindings, result, origin, origin=origin)

    # Values

    def one_or_tuple(self, results: Sequence[g.Operand]) -> g.Operand:
        return results[0] if len(results) == 1 else self.tuple_of(results)

    def tuple_of(self, fields: Iterable[g.Operand]) -> g.Tuple:
        made = g.Tuple(tuple(fields), origin=self.origin)
        check_tuple(made.type, self.origin)
        return made

    def number(self, value: float, dtype: DType) -> g.Number:
        return g.Number(build.const(value, dtype, self.origin), origin=self.origin)

    def constant(self, array: Array, name: str = "const") -> g.Constant | g.Number:
        if array.dtype.name not in SCALAR_TYPES:
            raise self.refuse(f"tensors of type {array.dtype}", "Use a type such as float32 or int32.")
        dtype = SCALAR_TYPES[array.dtype.name]
        if array.ndim == 0:
            return self.number(array.item(), dtype)
        made = self.constant_without_data(g.TensorType(self.sizes(array.shape), dtype), name)
        self.constants[made.name] = array
        return made

    def constant_without_data(self, tensor: g.TensorType, name: str = "const") -> g.Constant:
        return g.Constant(self._names.fresh(name), tensor, origin=self.origin)

    def size_tensor(self, sizes: Sequence[Expr]) -> g.Operand:
        """Sizes as a vector of int64. A symbolic one is the one element of a range that starts at it."""
        numbers = [build.int_value(size) for size in sizes]
        if None not in numbers:
            return self.constant(np.array(numbers, np.int64), "shape")
        return self.join([self.call("arange", start=size, end=self.formula(terms(size) + 1)) for size in sizes], 0)

    def size_scalar(self, size: Expr) -> g.Operand:
        number = build.int_value(size)
        return self.reshape(self.size_tensor([size]), ()) if number is None else self.number(number, INT64)

    # Types

    def tensor_type(self, operand: g.Operand) -> g.TensorType:
        if not isinstance(given := operand.type, g.TensorType):
            message = f"A tensor is needed here, but {label(operand)} is a tuple."
            raise fault(self.origin, "dtype-mismatch", message, "Pick one of its items.")
        return given

    def dtype(self, tensor: g.Operand) -> DType:
        return self.tensor_type(tensor).dtype

    def cast(self, tensor: g.Operand, dtype: DType) -> g.Operand:
        return tensor if self.dtype(tensor) is dtype else self.call("astype", tensor, dtype=dtype)

    def widened(self, tensor: g.Operand) -> g.Operand:
        """Float16 becomes float32. Frameworks round once, and a step on the way to a result may be beyond float16."""
        return self.cast(tensor, working_type(self.dtype(tensor)))

    # Axes and sizes

    def shape(self, tensor: g.Operand) -> tuple[Expr, ...]:
        return self.tensor_type(tensor).shape

    def rank(self, tensor: g.Operand) -> int:
        return len(self.shape(tensor))

    def axis(self, tensor: g.Operand, axis: int, added: int = 0) -> int:
        """The axis counted from the front, among the tensor's own and any that are about to be added."""
        rank = self.rank(tensor) + added
        if not -rank <= axis < rank:
            raise self.invalid(f"A tensor of rank {rank} has no axis {axis}.", "Count its axes from 0.")
        return axis % rank

    def size(self, tensor: g.Operand, axis: int) -> Size:
        return self.formula(terms(self.shape(tensor)[self.axis(tensor, axis)]))

    def static(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        if (number := build.int_value(size)) is None:
            raise self.not_static(size)
        return number

    def static_size(self, tensor: g.Operand, axis: int) -> int:
        return self.static(self.size(tensor, axis))

    def sizes(self, shape: Iterable[Size]) -> tuple[Expr, ...]:
        return tuple(size if isinstance(size, Expr) else build.index(size, self.origin) for size in shape)

    def formula(self, size: Polynomial) -> Size:
        return as_size(size, self.origin) if size.constant is None else size.constant

    def product(self, sizes: Iterable[Size]) -> Expr:
        return as_size(volume(self.sizes(sizes)), self.origin)

    # Movements. One that would change nothing makes no call.

    def reshape(self, tensor: g.Operand, shape: Iterable[Size]) -> g.Operand:
        sizes = self.sizes(shape)
        return tensor if same_shape(self.shape(tensor), sizes) else self.call("reshape", tensor, shape=sizes)

    def permute(self, tensor: g.Operand, axes: Sequence[int]) -> g.Operand:
        return tensor if list(axes) == list(range(self.rank(tensor))) else self.call("permute_dims", tensor, axes=axes)

    def broadcast(self, tensor: g.Operand, shape: Iterable[Size]) -> g.Operand:
        """Where either size is symbolic, and ours is not 1, the program checks that they are equal."""
        sizes, own = self.sizes(shape), list(self.shape(tensor))
        for axis in range(-min(len(own), len(sizes)), 0):
            old, new = build.int_value(own[axis]), build.int_value(sizes[axis])
            own[axis] = sizes[axis] if old != 1 and None in (old, new) else own[axis]
        tensor = self.match_cast(tensor, own)
        return tensor if same_shape(self.shape(tensor), sizes) else self.call("broadcast_to", tensor, shape=sizes)

    def slice(self, tensor: g.Operand, axis: int, start: Size, end: Size = TO_THE_END, step: int = 1) -> g.Operand:
        size = self.size(tensor, axis)
        if (start, step) == (0, 1) and (end == TO_THE_END or terms(end) == terms(size)):
            return tensor
        end = min(end, size) if isinstance(size, int) and isinstance(end, int) else end
        axes, strides = [self.axis(tensor, axis)], None if step == 1 else [step]
        return self.call("strided_slice", tensor, axes=axes, begin=[start], end=[end], strides=strides)

    def pick(self, tensor: g.Operand, index: int, axis: int = 0) -> g.Operand:
        """One slice, without the axis."""
        return self.call("take", tensor, self.number(index, INT32), axis=axis)

    def join(self, tensors: Sequence[g.Operand], axis: int) -> g.Operand:
        return tensors[0] if len(tensors) == 1 else self.call("concat", self.tuple_of(tensors), axis=axis)

    def stack(self, tensors: Iterable[g.Operand], axis: int) -> g.Operand:
        return self.call("stack", self.tuple_of(tensors), axis=axis)

    # Functions

    def bindings_for(self, result: g.Operand) -> tuple[g.Binding, ...]:
        """Those of the current bindings that go into a function or a branch with this result."""
        return tuple(self.bindings)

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
        bindings = self.bindings_for(result)
        return g.GraphFunction(
            name,
            tuple(params),
            bindings,
            result,
            return_origin=bindings[-1].origin if bindings else origin,
            unannotated=frozenset(binding.var for binding in bindings),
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


def terms(size: Size) -> Polynomial:
    """A size in the form that takes `+`, `-`, `*` and `==`."""
    return polynomial(size) if isinstance(size, Expr) else Polynomial.of(size)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return tuple(map(_plain, value))
    return value.name if isinstance(value, DType) else value
