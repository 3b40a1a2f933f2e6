"""A builder that knows PyTorch's habits: type promotion, negative axes, and sizes that travel as tensors."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.frontends.graph.constants import EvaluatingBuilder
from compiler.frontends.graph.narrowing import within_range
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import BOOL, FLOAT8_E4M3, FLOAT8_E8M0, FLOAT32, INT16, INT64, UINT8, DType, promote
from compiler.ir.expr import Expr, FloatConst, IntConst
from compiler.ir.origin import diagnostic_at, fault

Tensor: TypeAlias = g.Operand
Step: TypeAlias = g.CallOperator | g.MatchCast
Value: TypeAlias = g.Operand | float | Expr  # a tensor, or what ATen calls a Scalar


@dataclass(frozen=True)
class Unavailable:
    """A value that we cannot give. That is an error only if the model goes on to use it."""

    construct: str
    fix: str = "Leave that part out of the exported model."


class Aten(EvaluatingBuilder):
    def __init__(self, reserved: Iterable[str], notes: list[Diagnostic]) -> None:
        super().__init__(reserved, notes)
        self.numbers: set[Tensor] = set()  # tensors that stand for Python numbers known only when the program runs

    def invalid(self, message: str, fix: str) -> DiagnosticError:
        """PyTorch has run these calls, so it is the inputs that differ."""
        return fault(self.origin, "shape-mismatch", message, "Give inputs like those that the model was saved with.")

    def not_static(self, size: Expr) -> Exception:
        return self.refuse("a dynamic size in this place", "Leave this axis out of `dynamic_shapes`.")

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
            value = self.size_scalar(build.cast(value, INT64))
        if not isinstance(value, Tensor):
            return self.number(value, dtype)
        if dtype is UINT8 and self.dtype(value).is_float:  # PyTorch wraps round, where `astype` would saturate
            value = self.cast(value, INT64)
        if dtype is FLOAT8_E4M3:  # the only float in which PyTorch saturates
            value = within_range(self, value, dtype)
        if dtype is FLOAT8_E8M0 and self.dtype(value) is not dtype:  # it drops the sign, and takes 0 for its least
            value = self.call("maximum", self.call("abs", self.cast(value, FLOAT32)), 2.0**-127)
        return super().cast(value, dtype)

    def floats(self, value: Value) -> Tensor:
        return self.cast(value, self.float_type(value))

    def truth(self, value: Value) -> Tensor:
        return self.cast(value, BOOL)

    # Shapes

    def axis(self, tensor: Tensor, axis: int, added: int = 0) -> int:
        """A tensor of rank 0 counts as having one axis."""
        return super().axis(tensor, axis, added if self.rank(tensor) else 1)

    def calls_between(self, first: Tensor, last: Tensor) -> list[Step] | None:
        """The calls that lead from one to the other, each through its first argument."""
        calls: list[Step] = []
        while last is not first:
            if not isinstance(made := self.definition(last), Step) or not made.args:
                return None
            calls.insert(0, made)
            last = made.args[0]
        return calls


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
    if left.is_float and right.is_float:
        return promote(left, right)
    return max(left, right, key=lambda dtype: (_kind(dtype), dtype.bits))
