"""How an ONNX operator is declared, and what its converter may ask of the node.

    @converts("Squeeze", since=13)
    def squeeze(node: Node, x: Operand, axes: Operand | None = None) -> Operand: ...

    @converts("LeakyRelu")
    def leaky_relu(node: Node, x: Operand, *, alpha: float) -> Operand: ...

Inputs come before the `*`; one that is left out is None. Attributes come after it, and have the defaults that
`onnx.defs` gives them in the model's opset, or else the signature's. Lists are tuples, and tensors are arrays.
An attribute that the converter does not name must be at its default, so that none is ever ignored by accident.
A converter returns one value, or a tuple with one for each output.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from compiler.analysis.polynomial import polynomial
from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx.known import KnownValues, SizesNeeded
from compiler.ir import build
from compiler.ir.dtype import INT64, DType
from compiler.ir.expr import Expr
from compiler.ir.graph import GraphVar, Operand, variables_in
from compiler.ir.origin import fault, unsupported
from compiler.ir.sizes import evaluate_size
from compiler.ops.loops import working_type
from compiler.ops.sizes import as_size, same_shape, shape_text, volume

AnyConverter = TypeVar("AnyConverter", bound=Callable[..., Any])
Subgraph = Callable[..., list[Operand]]  # a graph attribute: calling it on inputs builds its nodes once more


@dataclass(frozen=True)
class OnnxNode:
    """The node being converted. Any diagnostic raised meanwhile gets its name."""

    builder: KnownValues
    op_type: str
    opset: int  # of the operator's domain, in this model
    outputs: tuple[str, ...]  # an optional one that is left out is ""

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def call(self, operator: str, /, *inputs: Operand | float, **attributes: Any) -> GraphVar:
        return self.builder.call(operator, *inputs, **attributes)

    def shape(self, tensor: Operand) -> tuple[Expr, ...]:
        return self.builder.shape(tensor)

    def rank(self, tensor: Operand) -> int:
        return self.builder.rank(tensor)

    def dtype(self, tensor: Operand) -> DType:
        return self.builder.dtype(tensor)

    def cast(self, tensor: Operand, dtype: DType) -> Operand:
        return tensor if self.dtype(tensor) is dtype else self.call("astype", tensor, dtype=dtype)

    def widened(self, tensor: Operand) -> Operand:
        """Float16 becomes float32, so that no step on the way to a result overflows or is rounded."""
        return self.cast(tensor, working_type(self.dtype(tensor)))

    def reshape(self, tensor: Operand, shape: Sequence[int | Expr]) -> Operand:
        """Here a size of 0 means 0, and one size may be -1."""
        sizes = self.builder.sizes(shape)
        if any(build.int_value(size) == 0 for size in sizes) and volume(self.shape(tensor)) != 0:
            raise self.invalid(f"A tensor of shape {shape_text(self.shape(tensor))} cannot become {shape_text(sizes)}.")
        return tensor if same_shape(self.shape(tensor), sizes) else self.call("reshape", tensor, shape=sizes)

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.invalid(f"A tensor of rank {rank} has no axis {axis}.", "Count its axes from 0.")
        return axis % rank

    def static(self, size: Expr) -> int:
        """A symbolic size is fixed to that of the given inputs."""
        if (number := build.int_value(size)) is None:
            raise SizesNeeded(variables_in([size]))
        return number

    def static_size(self, tensor: Operand, axis: int) -> int:
        return self.static(self.shape(tensor)[self.axis(axis, self.rank(tensor))])

    def given_size(self, size: Expr) -> int | None:
        """What it comes to for the given inputs. Use this only to decide whether to ask for `static`."""
        return evaluate_size(size, self.builder.given_sizes)

    def size_tensor(self, sizes: Sequence[Expr]) -> Operand:
        """Sizes as a vector of int64. A symbolic one is the one element of a range that starts at it."""
        numbers = [build.int_value(size) for size in sizes]
        if None not in numbers:
            return self.builder.constant(np.array(numbers, np.int64), "shape")
        ends = [as_size(polynomial(size) + 1, self.builder.origin) for size in sizes]
        parts = [self.call("arange", start=size, end=end) for size, end in zip(sizes, ends, strict=True)]
        return self.call("concat", self.builder.tuple_of(parts)) if len(parts) > 1 else parts[0]

    def size_scalar(self, size: Expr) -> Operand:
        number = build.int_value(size)
        return self.reshape(self.size_tensor([size]), ()) if number is None else self.builder.number(number, INT64)

    def constant(self, tensor: Operand) -> Array | None:
        """The value, if it depends on no input of the model."""
        return self.builder.if_constant(tensor)

    def known(self, tensor: Operand) -> Array:
        """The value of an input that decides a shape or the structure of the loops. Never ask this of data.

        If it depends on an input of the model, the program is specialised on the value given for that input.
        """
        return self.builder.numbers(tensor)

    def ints(self, tensor: Operand) -> tuple[int, ...]:
        """Like `known`, flattened."""
        return tuple(map(self.builder.whole, self.known(tensor).ravel()))

    def sizes(self, tensor: Operand) -> tuple[Expr, ...]:
        """Like `ints`, where symbolic sizes will do."""
        return self.builder.as_sizes(tensor)

    def invalid(self, message: str, fix: str = "Check the model with `onnx.checker`.") -> DiagnosticError:
        return fault(self.builder.origin, "bad-attribute", message, fix)

    def unsupported(self, how: str, fix: str = "Export this part of the model another way.") -> DiagnosticError:
        """`how` follows the operator's name: "in training mode"."""
        return unsupported(self.builder.origin, f"`{self.op_type}` {how}", fix)


class Declaration(NamedTuple):
    convert: Callable[..., Any]
    since: int
    until: int | None


CONVERTERS: dict[tuple[str, str], list[Declaration]] = {}  # by domain and operator; `table.py` has it complete


def converts(
    *op_types: str, since: int = 1, until: int | None = None, domain: str = ""
) -> Callable[[AnyConverter], AnyConverter]:
    """For the opsets from `since` up to, but not including, `until`."""

    def declare(converter: AnyConverter) -> AnyConverter:
        for op_type in op_types:
            CONVERTERS.setdefault((domain, op_type), []).append(Declaration(converter, since, until))
        return converter

    return declare
