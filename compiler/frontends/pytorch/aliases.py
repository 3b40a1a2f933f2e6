"""In-place operators, in a graph whose tensors never change.

A `Cell` stands for one PyTorch tensor and holds its value at this point of the program. A view knows the calls that
made it from its base. Writing to it undoes those calls to get the base's new value. Other views redo theirs when read.
"""

from __future__ import annotations

from compiler.frontends.pytorch.operators.aten import Aten, Step, Unavailable
from compiler.frontends.pytorch.operators.views import replace_slice
from compiler.ir import build
from compiler.ir.graph import MatchCast, Operand

_UNSURE = Unavailable(
    "reading a tensor after an in-place operator that may or may not have changed it, "
    "as `reshape`, `flatten` and `contiguous` only sometimes copy",
    "Use the operator's out-of-place form, or export `exported.run_decompositions()`.",
)


class Cell:
    def __init__(self, value: Operand, name: str = "") -> None:
        """Only the model's inputs and weights have a name."""
        self.value: Operand | Unavailable | None = value  # None once the base has changed
        self.name = name
        self.base: Cell | None = None
        self.steps: list[Step] | None = None  # None if it is not sure to share the base's memory
        self.views: list[Cell] = []

    def view(self, value: Operand, steps: list[Step] | None) -> Cell:
        view = Cell(value)
        view.base, view.steps = self, steps
        self.views.append(view)
        return view

    @property
    def root(self) -> Cell:
        return self.base.root if self.base else self

    def read(self, aten: Aten) -> Operand | Unavailable:
        if self.value is None:
            assert self.base, "only a view goes stale"
            whole = self.base.read(aten)
            self.value = (
                _UNSURE if isinstance(whole, Unavailable) or self.steps is None else self._redo(aten, whole)[-1]
            )
        return self.value

    def write(self, aten: Aten, value: Operand | Unavailable) -> None:
        if self.base:
            self.base.write(aten, self._undo(aten, self.base.read(aten), value))
        self._forget()
        self.value = value

    def _forget(self) -> None:
        self.value = None
        for view in self.views:
            view._forget()

    def _redo(self, aten: Aten, whole: Operand) -> list[Operand]:
        """The base, and its value after each step."""
        values = [whole]
        for step in self.steps or []:
            values.append(aten.bind(step.replace(args=(values[-1], *step.args[1:]), origin=aten.origin)))
        return values

    def _undo(self, aten: Aten, whole: Operand | Unavailable, part: Operand | Unavailable) -> Operand | Unavailable:
        if isinstance(whole, Unavailable) or isinstance(part, Unavailable) or self.steps is None:
            return _UNSURE
        for step, before in reversed(list(zip(self.steps, self._redo(aten, whole), strict=False))):
            if isinstance(step, MatchCast):
                part = aten.match_cast(part, aten.shape(before))
                continue
            given = step.attributes
            match step.operator:
                case "reshape" | "squeeze" | "expand_dims":
                    part = aten.reshape(part, aten.shape(before))
                case "permute_dims":
                    part = aten.permute(part, sorted(range(aten.rank(part)), key=given["axes"].__getitem__))
                case "strided_slice":
                    (begin,), (stride,) = given["begin"], given["strides"] or [1]
                    start = begin if (known := build.int_value(begin)) is None else known
                    part = replace_slice(aten, before, part, given["axes"][0], start, stride)
                case _:
                    return Unavailable("reading a tensor that was changed through this kind of view", _UNSURE.fix)
        return part
