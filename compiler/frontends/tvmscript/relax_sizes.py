"""Sizes that a Relax function takes from tensors. They are worked out as it is read, or else read when it runs."""

from __future__ import annotations

from contextlib import suppress

from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.graph.constants import EvaluatingBuilder, SizesNeeded
from compiler.frontends.tvmscript.relax_constants import RelaxConstants
from compiler.ir import graph as g
from compiler.ir.expr import Expr
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.printer.expressions import show
from compiler.ir.printer.graph import type_text
from compiler.ops.table import label


class _DependsOnData(Exception):
    pass


class KnownSizes(EvaluatingBuilder):
    """It is told of each binding of a function, and evaluates those that a shape comes to need.

    What it builds itself is for the function's reader to take over.
    """

    def __init__(self, constants: RelaxConstants) -> None:
        super().__init__((), [])
        self.constants = constants.arrays
        self._stand_ins: set[g.Operand] = set()  # the names for constants whose data is not in the text

    def remember(self, binding: g.Binding) -> None:
        """A function's result, or a constant whose data is not in the text, is no better known than an input."""
        value = binding.value
        if self._reads_a_stand_in(value):
            self._stand_ins.update([binding.var] if isinstance(value, g.Constant) else [])
        elif not isinstance(value, g.CallLoops | g.CallGraph | g.CallHost | g.WhileLoop):
            self._definitions[binding.var] = value

    def _reads_a_stand_in(self, value: g.GraphCall | g.Operand) -> bool:
        return any(constant.name not in self.constants for constant in g.constants_read(value))

    def shape_from(self, tensor: g.Operand, origin: Origin) -> tuple[Expr, ...]:
        given = tensor.type
        if not isinstance(given, g.TensorType) or len(given.shape) != 1 or not given.dtype.is_integer:
            message = f"`R.tensor_to_shape` needs a vector of integers, but {label(tensor)} is `{type_text(given)}`."
            raise fault(origin, "dtype-mismatch", message, 'Give it one such as `R.const([2, 3], "int64")`.')
        with self.at(origin, "size"):
            if tensor in self._stand_ins or self._reads_a_stand_in(tensor):
                raise self.refuse("a shape that is read from a constant whose data is not in the text", "Write it out.")
            with suppress(SizesNeeded, _DependsOnData):
                return self.as_sizes(tensor)
            return tuple(self.read_size(self.pick(tensor, place)) for place in range(self.static_size(tensor, 0)))

    def input_value(self, param: g.GraphVar) -> Array:
        raise _DependsOnData

    def if_constant(self, tensor: g.Operand) -> Array | None:
        """A text keeps the steps that it asks for."""
        return None

    def bindings_for(self, result: g.Operand) -> tuple[g.Binding, ...]:
        return tuple(self.bindings)

    def refuse(self, construct: str, fix: str = "Use a size that is a number here.") -> DiagnosticError:
        return unsupported(self.origin, construct, fix)

    def not_static(self, size: Expr) -> Exception:
        return self.refuse(f"the symbolic size `{show(size)}` in this place")
