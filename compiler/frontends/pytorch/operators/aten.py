"""A builder that knows PyTorch's habits: type promotion, negative axes, and sizes that travel as tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.frontends.builder import Builder
from compiler.frontends.halves import wider_type
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import BOOL, FLOAT32, INT16, INT64, UINT8, DType
from compiler.ir.expr import Expr, FloatConst, IntConst
from compiler.ir.module import Module
from compiler.ir.origin import diagnostic_at, fault, unsupported
from compiler.ops.sizes import as_size, same_shape, volume
from compiler.reference.evaluate import evaluate

Tensor: TypeAlias = g.Operand
Step: TypeAlias = g.CallOperator | g.MatchCast
Size: TypeAlias = int | Expr
Value: TypeAlias = g.Operand | float | Expr  # a tensor, or what ATen calls a Scalar

TO_THE_END = INT64.highest
_MAX_EVALUATED = 1 << 20  # elements of a tensor that is computed while importing


@dataclass(frozen=True)
class Unavailable:
    """A value that we cannot give. That is an error only if the model goes on to use it."""

    construct: str
    fix: str = "Leave that part out of the exported model."


class Aten(Builder):
    def __init__(self, reserved: Iterable[str], notes: list[Diagnostic]) -> None:
        super().__init__(reserved)
        self.notes = notes
        self.definitions: dict[g.GraphVar, g.Binding] = {}
        self.numbers: set[Tensor] = set()  # tensors that stand for Python numbers known only when the program runs

    def bind(self, value: g.GraphCall | g.Operand) -> g.GraphVar:
        var = super().bind(value)
        self.definitions[var] = self.bindings[-1]
        return var

    def refuse(self, construct: str, fix: str = "Leave that part out of the exported model.") -> DiagnosticError:
        return unsupported(self.origin, construct, fix)

    def note(self, message: str, fix: str) -> None:
        if not any(note.message == message for note in self.notes):
            self.notes.append(diagnostic_at(self.origin, "model-assumption", message, fix, severity="note"))

    def note_update(self, name: str) -> None:
        if not name.endswith("num_batches_tracked"):  # batch norm has a note of its own
            message = f"The model changes `{name}` in place. Here every run starts from its first value."
            self.note(message, "Return the new value if you need it.")

    # Types

    def common_type(self, *values: Value) -> DType:
        """PyTorch's promotion. A tensor of rank 0, and then a number, count only if they are of a higher kind."""
        tensors = [each for each in values if isinstance(each, Tensor) and each not in self.numbers]
        tiers = [
            [self.dtype(each) for each in tensors if self.rank(each)],
            [self.dtype(each) for each in tensors if not self.rank(each)],
            [_number_type(each) for each in values if each not in tensors],
        ]
        return max((reduce(_promoted, tier) for tier in tiers if tier), key=_kind)

    def float_type(self, *values: Value) -> DType:
        return common if (common := self.common_type(*values)).is_float else FLOAT32

    def tensor(self, value: Value) -> Tensor:
        return value if isinstance(value, Tensor) else self.cast(value, _number_type(value))

    def cast(self, value: Value, dtype: DType | None) -> Tensor:
        if dtype is None:
            return self.tensor(value)
        if isinstance(value, g.Number) and isinstance(value.value, IntConst | FloatConst):
            value = value.value.value
        if isinstance(value, IntConst):
            value = value.value
        if isinstance(value, Expr):
            size = build.cast(value, INT64)
            value = self.reshape(self.call("arange", start=size, end=build.add(size, 1)), [])
        if not isinstance(value, Tensor):
            return self.number(value, dtype)
        if dtype is UINT8 and self.dtype(value).is_float:  # PyTorch wraps round, where `astype` would saturate
            value = self.cast(value, INT64)
        return value if self.dtype(value) is dtype else self.call("astype", value, dtype=dtype)

    def floats(self, value: Value) -> Tensor:
        return self.cast(value, self.float_type(value))

    def widened(self, tensor: Tensor) -> Tensor:
        return self.cast(tensor, wider_type(self.dtype(tensor)))

    def truth(self, value: Value) -> Tensor:
        return self.cast(value, BOOL)

    # Shapes

    def axis(self, tensor: Tensor, axis: int, added: int = 0) -> int:
        rank = max(self.rank(tensor) + added, 1)
        if not -rank <= axis < rank:
            message = f"A tensor of rank {self.rank(tensor)} has no axis {axis}."
            raise fault(
                self.origin, "shape-mismatch", message, "Give inputs of the rank that the model was saved with."
            )
        return axis % rank

    def size(self, tensor: Tensor, axis: int) -> Size:
        return self.formula(polynomial(self.shape(tensor)[self.axis(tensor, axis)]))

    def static(self, size: Size) -> int:
        known = build.int_value(size) if isinstance(size, Expr) else size
        if known is None:
            raise self.refuse("a dynamic size in this place", "Leave this axis out of `dynamic_shapes`.")
        return known

    def formula(self, size: Polynomial) -> Size:
        return as_size(size, self.origin) if size.constant is None else size.constant

    def reshape(self, tensor: Tensor, shape: Iterable[Size]) -> Tensor:
        sizes = self.sizes(shape)
        return tensor if same_shape(self.shape(tensor), sizes) else self.call("reshape", tensor, shape=sizes)

    def broadcast(self, tensor: Tensor, shape: Iterable[Size]) -> Tensor:
        """Where either size is dynamic, and ours is not 1, the program checks that they are equal."""
        sizes, own = self.sizes(shape), list(self.shape(tensor))
        for axis in range(-min(len(own), len(sizes)), 0):
            old, new = build.int_value(own[axis]), build.int_value(sizes[axis])
            own[axis] = sizes[axis] if old != 1 and None in (old, new) else own[axis]
        tensor = self.match_cast(tensor, own)
        return tensor if same_shape(self.shape(tensor), sizes) else self.call("broadcast_to", tensor, shape=sizes)

    def permute(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        return tensor if list(axes) == list(range(self.rank(tensor))) else self.call("permute_dims", tensor, axes=axes)

    def slice(self, tensor: Tensor, axis: int, start: Size, end: Size, step: int = 1) -> Tensor:
        if (start, step) == (0, 1) and (end == TO_THE_END or terms(end) == terms(self.size(tensor, axis))):
            return tensor
        if isinstance(size := self.size(tensor, axis), int) and isinstance(end, int):
            end = min(end, size)
        axes = [self.axis(tensor, axis)]
        return self.call("strided_slice", tensor, axes=axes, begin=[start], end=[end], strides=[step])

    # Looking back

    def calls_between(self, first: Tensor, last: Tensor) -> list[Step] | None:
        """The calls that lead from one to the other, each through its first argument."""
        calls: list[Step] = []
        while last is not first:
            binding = self.definitions.get(last) if isinstance(last, g.GraphVar) else None
            if binding is None or not isinstance(binding.value, Step) or not binding.value.args:
                return None
            calls.insert(0, binding.value)
            last = binding.value.args[0]
        return calls

    def known(self, tensor: Tensor) -> Array | None:
        """Its value, if no input bears on it. A trace does its arithmetic on sizes with tensors."""
        order: dict[g.GraphVar, g.Binding] = {}
        pending = list(g.variables_read(tensor))
        while pending:
            binding = self.definitions.get(pending[-1])
            if binding is None or not isinstance(binding.value, g.CallOperator) or not _is_small(binding.var.type):
                return None
            if waiting := [var for var in g.variables_read(binding.value) if var not in order]:
                pending += waiting
            else:
                order[pending.pop()] = binding
        with self.body():
            self.bindings = list(order.values())
            function = self.function("main", [], tensor, self.origin)
        if g.size_variables(function) or any(_mentions_sizes(each.value) for each in order.values()):
            return None
        read = [tensor, *(each.value for each in order.values())]
        constants = {each.name: self.constants[each.name] for value in read for each in g.constants_read(value)}
        return evaluate(Module({"main": function}, "main", constants), {})["0"]


def terms(size: Size) -> Polynomial:
    """A size in the form that takes `+`, `-`, `*` and `==`."""
    return polynomial(size) if isinstance(size, Expr) else Polynomial.of(size)


def needed_bindings(bindings: list[g.Binding], results: list[Tensor]) -> list[g.Binding]:
    """Leaves out what only served the import, such as arithmetic on sizes and results that nothing reads."""
    needed, kept = {var for result in results for var in g.variables_read(result)}, []
    for binding in reversed(bindings):
        if binding.var in needed or isinstance(binding.value, g.AssertOp):
            needed.update(g.variables_read(binding.value))
            kept.append(binding)
    return kept[::-1]


def _is_small(whole: g.GraphType) -> bool:
    counts = [volume(leaf.shape).constant for leaf in g.leaf_types(whole) if isinstance(leaf, g.TensorType)]
    return all(count is not None and count <= _MAX_EVALUATED for count in counts)


def _mentions_sizes(call: Any) -> bool:
    values = (each for value in call.attributes.values() for each in (value if isinstance(value, tuple) else [value]))
    return any(isinstance(each, Expr) and build.int_value(each) is None for each in values)


def _number_type(number: Value) -> DType:
    if isinstance(number, Tensor):
        return (BOOL, INT64, FLOAT32)[_kind(g.leaf_types(number.type)[0].dtype)]
    if isinstance(number, Expr):
        return BOOL if number.dtype.is_bool else INT64
    return BOOL if isinstance(number, bool) else INT64 if isinstance(number, int) else FLOAT32


def _kind(dtype: DType) -> int:
    return 2 if dtype.is_float else 0 if dtype.is_bool else 1


def _promoted(left: DType, right: DType) -> DType:
    if {left.name, right.name} == {"int8", "uint8"}:
        return INT16
    return max(left, right, key=lambda dtype: (_kind(dtype), dtype.bits))
