"""Operators that give a plain number or nothing: sizes, items and checks."""

from __future__ import annotations

from typing import Any

from compiler.common.side import Side
from compiler.frontends.graph.builder import Size, terms
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Value
from compiler.frontends.pytorch.operators.converter import converts
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT64, INT64
from compiler.ir.expr import Expr


@converts("size", "sym_size")
def size(aten: Aten, x: Tensor, dim: int | None = None) -> Size | list[Size]:
    return [aten.size(x, axis) for axis in range(aten.rank(x))] if dim is None else aten.size(x, dim)


@converts("numel", "sym_numel")
def numel(aten: Aten, x: Tensor) -> Size:
    return aten.formula(terms(aten.product(aten.shape(x))))


@converts("dim")
def dim(aten: Aten, x: Tensor) -> int:
    return aten.rank(x)


@converts("prim.dtype")
def dtype(aten: Aten, x: Tensor) -> Any:
    return aten.dtype(x)


@converts("prim.device")
def device(aten: Aten, x: Tensor) -> str:
    return "cpu"


@converts("prim.NumToTensor")
def number_to_tensor(aten: Aten, number: Value) -> Tensor:
    return aten.cast(number, FLOAT64 if isinstance(number, float) else None)


@converts("item", "_local_scalar_dense")
def item(aten: Aten, x: Tensor) -> Any:
    """A number that is known only when the program runs stays a tensor."""
    x = aten.reshape(x, [])
    return x if (known := aten.if_constant(x)) is None else known.item()


def as_position(aten: Aten, value: Value) -> Size:
    """An integer of either sign. One that depends on data is read as two sizes, of which at most one is not 0."""
    if not isinstance(value, Tensor):
        return value if isinstance(value, Expr) else int(value)
    if (known := aten.if_constant(value)) is not None:
        return int(known.item())
    on_host = aten.cast(aten.place("to_vdevice", value, Side.HOST), INT64)
    sides = (aten.call("maximum", each, 0) for each in (on_host, aten.call("negative", on_host)))
    above, below = map(aten.read_size, sides, ("above_zero", "below_zero"))
    return aten.formula(terms(above) - terms(below))


def _declare_conversion(kind: type) -> None:
    @converts(kind.__name__.capitalize())
    def convert(aten: Aten, x: Tensor) -> Any:
        if (known := aten.if_constant(x)) is None:
            raise aten.refuse("a Python number that is read from an input's data", "Keep the value in a tensor.")
        return kind(known.item())


for _kind in (int, float, bool):
    _declare_conversion(_kind)


@converts("_assert_scalar")
def assert_scalar(aten: Aten, x: Value, assert_msg: str) -> None:
    if isinstance(x, Expr):
        aten.require(x, f"The model was exported for other sizes: {assert_msg}".replace("{", "(").replace("}", ")"))
    elif isinstance(x, Tensor) and not aten.if_constant(x):  # it is about a number that depends on data
        assert_tensor(aten, x, assert_msg)


@converts("_assert_async")
def assert_tensor(aten: Aten, x: Tensor, assert_msg: str = "An assertion of the model failed") -> None:
    aten.bind(g.AssertOp((aten.truth(x),), assert_msg.replace("{", "(").replace("}", ")"), origin=aten.origin))


@converts("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")
def export_time_check(aten: Aten, *args: Any, **keywords: Any) -> None:
    """These repeat what the inputs' types already say."""


@converts("_update")
def update(aten: Aten, name: str) -> None:
    """Not ATen's: it stands for an output of a functional export that is the new value of a buffer or an input."""
    aten.note_update(name)
