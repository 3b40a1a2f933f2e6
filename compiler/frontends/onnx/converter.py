"""How an ONNX operator is declared, and what its converter may ask of the node.

    @converts("Squeeze", since=13)
    def squeeze(node: Node, x: Operand, axes: Operand | None = None) -> Operand: ...

    @converts("LeakyRelu")
    def leaky_relu(node: Node, x: Operand, *, alpha: float) -> Operand: ...

Inputs come before the `*`; one that is left out is None. Attributes come after it, and have the defaults that
`onnx.defs` gives them in the model's opset, or else the signature's. Lists are tuples, and tensors are arrays.
An attribute that the converter does not name must be at its default, so that none is ever ignored by accident.
`**window` stands for the attributes of a sliding window, and any other `**` for all of them.
A converter returns one value, or a tuple with one for each output.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.graph.builder import Size
from compiler.frontends.graph.constants import EvaluatingBuilder, SizesNeeded
from compiler.frontends.onnx.external import ModelFiles
from compiler.ir import build
from compiler.ir.expr import Expr, Var
from compiler.ir.graph import Constant, GraphVar, Number, Operand, variables_in
from compiler.ir.origin import diagnostic_at, fault, require_within
from compiler.ir.sizes import evaluate_size
from compiler.ops.sizes import shape_text, volume

AnyConverter = TypeVar("AnyConverter", bound=Callable[..., Any])
Subgraph = Callable[..., list[Operand]]  # a graph attribute: calling it on inputs builds its nodes once more


class OnnxNode(EvaluatingBuilder):
    """The builder, at the node that is being converted. Any diagnostic raised meanwhile gets the node's name.

    An input that decides a shape is replaced by the value that the user gives for it, and so is a symbolic size for
    which a converter needs a number. The import then starts again. A size that the model computes from its inputs is
    read when the program runs, unless an import has failed that way.
    """

    op_type = ""
    opset = 0  # of the operator's domain, in this model
    outputs: Sequence[str] = ()  # an optional one that is left out is ""

    def __init__(
        self, reserved: Iterable[str], given: Mapping[GraphVar, Array | None], files: ModelFiles, *, may_defer: bool
    ) -> None:
        super().__init__(reserved, [])
        self.files = files
        self.may_defer, self.has_deferred = may_defer, False  # what could be specialised, to when the program runs
        self.specialised: dict[GraphVar, Array] = {}
        self._given, self._constant_bytes = given, 0
        shapes = (zip(self.shape(param), each.shape, strict=True) for param, each in given.items() if each is not None)
        self._given_sizes = {size: number for pairs in shapes for size, number in pairs if isinstance(size, Var)}

    @contextmanager
    def converting(self, op_type: str, opset: int, outputs: Sequence[str]) -> Iterator[None]:
        """The nodes of a subgraph are converted in the middle of the node that holds it."""
        around = self.op_type, self.opset, self.outputs
        self.op_type, self.opset, self.outputs = op_type, opset, outputs
        try:
            yield
        finally:
            self.op_type, self.opset, self.outputs = around

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def invalid(self, message: str, fix: str = "Check the model with `onnx.checker`.") -> DiagnosticError:
        return super().invalid(message, fix)

    def unsupported(self, how: str, fix: str = "Export this part of the model another way.") -> DiagnosticError:
        """`how` follows the operator's name: "in training mode"."""
        return self.refuse(f"`{self.op_type}` {how}", fix)

    def not_static(self, size: Expr) -> Exception:
        return SizesNeeded(variables_in([size]))

    def given_size(self, size: Expr) -> int | None:
        """What it comes to for the given inputs. Use this only to decide whether to ask for `static`."""
        return evaluate_size(size, self._given_sizes)

    def knows_sizes(self, names: Iterable[str]) -> bool:
        """Whether the given inputs have numbers for them all."""
        return {size.name for size in self._given_sizes}.issuperset(names)

    def is_input(self, var: GraphVar) -> bool:
        return var in self._given

    def defers(self) -> bool:
        """For a converter that is about to leave something to the run."""
        self.has_deferred |= self.may_defer
        return self.may_defer

    def input_value(self, param: GraphVar) -> Array:
        if param not in self._given:
            raise self.unsupported("with an axis or a shape that changes as a loop runs")
        given, name = self._given[param], param.name
        if given is None:
            message = f"The input `{name}` decides a shape, so its value is needed to compile the model."
            fix = f"Give `{name}` in `--inputs`, or export the model with it as a constant."
            raise fault(self.origin, "unsupported", message, fix)
        shown = f"its value, {given.tolist()}" if given.size <= 8 else "its value"
        message = f"The input `{name}` decides a shape or an axis, so the program is specialised on {shown}."
        fix = "The program checks that value when it runs. For another, import the model again with that input."
        self.notes.append(diagnostic_at(self.origin, "specialised", message, fix, severity="note"))
        with np.errstate(all="ignore"):
            self.specialised[param] = given.astype(self.dtype(param).name)
        return self.specialised[param]

    def only_int(self, tensor: Operand) -> int:
        """The one number in an input that decides a shape or an axis."""
        if len(numbers := self.ints(tensor)) != 1:
            raise self.invalid(f"`{self.op_type}` is given {len(numbers)} numbers where it takes one.")
        return numbers[0]

    def constant(self, array: Array, name: str = "const") -> Constant | Number:
        """They can outgrow the file: varints widen, and a loop reads its body's tensors in each iteration."""
        self._constant_bytes += array.nbytes
        subject, advice = "With this tensor, the model unpacks to", "Use a smaller model, or a part of this one"
        require_within(self.origin, "model_mb", subject, self._constant_bytes, advice)
        return super().constant(array, name)

    def match_cast(self, tensor: Operand, shape: Sequence[Expr]) -> Operand:
        """Symbolic sizes are taken to be equal where they meet, unless the given inputs make one of them broadcast."""
        for pair in zip(self.shape(tensor), shape, strict=True):
            numbers = set(map(self.given_size, pair))
            is_stretched = len(numbers) == 2 and None not in numbers
            if is_stretched and (variables := variables_in([size for size in pair if self.given_size(size) == 1])):
                raise SizesNeeded(variables)
        return super().match_cast(tensor, shape)

    def reshape(self, tensor: Operand, shape: Iterable[Size]) -> Operand:
        """Here a size of 0 means 0, and one size may be -1."""
        sizes = self.sizes(shape)
        if any(build.int_value(size) == 0 for size in sizes) and volume(self.shape(tensor)) != 0:
            raise self.invalid(f"A tensor of shape {shape_text(self.shape(tensor))} cannot become {shape_text(sizes)}.")
        return super().reshape(tensor, sizes)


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
