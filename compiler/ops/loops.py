"""Writes loop nests from formulas: say what one element is, and get the loops and the block around it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from compiler.ir import build
from compiler.ir.dtype import FLOAT32, DType
from compiler.ir.expr import Add, Binary, Buffer, Expr, Load, Max, Min, Mul, Var
from compiler.ir.origin import Origin
from compiler.ir.stmt import Axis, AxisKind, Block, For, Init, Suite
from compiler.ir.visit import find

Index: TypeAlias = tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor as an operator's definition sees it. `tensor[i, j]` is the expression for one element."""

    buffer: Buffer
    label: str  # what a diagnostic calls it
    literal: Expr | None = None  # a constant of rank 0 is written into the loops, not passed to them

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.buffer.shape

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Sequence[Expr]) -> Expr:
        return self.literal or build.load(self.buffer, index, self.buffer.origin)

    def stretched(self, index: Sequence[Expr]) -> Expr:
        """The element at an index of a larger shape that this tensor is broadcast to."""
        pairs = zip(self.shape, index[len(index) - self.rank :], strict=True)
        return self[[build.index(0, at.origin) if build.int_value(size) == 1 else at for size, at in pairs]]


class LoopStage(NamedTuple):
    buffer: Buffer
    nest: Suite


class _Level(NamedTuple):
    """One loop, and the block variable that stands for it."""

    loop_var: Var
    axis: Axis


class Loops:
    """The stages of one operator call, in the order that they run. Each fills one buffer."""

    def __init__(self, operator: str, origin: Origin) -> None:
        self.operator = operator
        self.name = operator.rpartition(".")[2]
        self.origin = origin
        self.requirements: list[tuple[Expr, str]] = []  # conditions on sizes for the host to check, with their messages
        self._stages: list[LoopStage] = []

    def size(self, value: int) -> Expr:
        return build.index(value, self.origin)

    def const(self, value: float, dtype: DType) -> Expr:
        return build.const(value, dtype, self.origin)

    def compute(self, shape: Sequence[Expr], element: Callable[[Index], Expr], name: str = "") -> Tensor:
        """The tensor whose element at `i` is `element(i)`. With no name, it is named after the operator."""
        levels = self._levels("i", shape, "spatial")
        value = element(_index(levels))
        result = self._tensor(name, shape, value.dtype)
        self._stages.append(LoopStage(result.buffer, self._nest(levels, self._assign(result, levels, value))))
        return result

    def reduce(
        self,
        combine: type[Binary],
        shape: Sequence[Expr],
        extents: Sequence[Expr],
        term: Callable[[Index, Index], Expr],
        name: str = "",
    ) -> Tensor:
        """The tensor whose element at `i` combines `term(i, k)` over every `k` within `extents`."""
        if not extents:
            return self.compute(shape, lambda i: term(i, ()), name)
        spatial, reducing = self._levels("i", shape, "spatial"), self._levels("k", extents, "reduce")
        value = term(_index(spatial), _index(reducing))
        result = self._tensor(name, shape, value.dtype)
        start = self.const(identity(combine, value.dtype), value.dtype)
        update = build.binary(combine, result[_index(spatial)], value)
        if all((build.int_value(extent) or 0) > 0 for extent in extents):
            init = Init((build.store(result.buffer, _index(spatial), start, self.origin),), origin=self.origin)
            body = self._nest(reducing, self._assign(result, spatial + reducing, update, first=(init,)))
        else:
            # A block's init runs on the first step of its reduction, and an empty reduction takes no step.
            again = [_Level(level.loop_var, level.axis.replace(var=level.axis.var.replace())) for level in spatial]
            body = self._assign(result, again, start, suffix="_init")
            body += self._nest(reducing, self._assign(result, spatial + reducing, update))
        self._stages.append(LoopStage(result.buffer, self._nest(spatial, body)))
        return result

    def accumulate(
        self,
        combine: type[Binary],
        shape: Sequence[Expr],
        extents: Sequence[Expr],
        term: Callable[[Index, Index], Expr],
        dtype: DType,
    ) -> Tensor:
        """The operator's result, from a reduction whose terms have the type `working_type(dtype)`."""
        if working_type(dtype) is dtype:
            return self.reduce(combine, shape, extents, term)
        total = self.reduce(combine, shape, extents, term, f"{self.name}_wide")
        return self.compute(shape, lambda i: build.cast(total[i], dtype))

    def update(
        self,
        shape: Sequence[Expr],
        first: Callable[[Index], Expr],
        extents: Sequence[Expr],
        ordered: Sequence[int],
        step: Callable[[Tensor, Index], tuple[Index, Expr]],
        name: str = "",
    ) -> Tensor:
        """The tensor that starts as `first(i)`, and is then changed once for every `k` within `extents`.

        `step(tensor, k)` gives a place and its new value. Along the `ordered` axes of `k`, steps may touch the same
        element, as in a scan or a scatter. Those loops go innermost, so that each work-item can run its own.
        """
        result = self.compute(shape, first, name)
        levels = self._levels("k", extents, "spatial")
        for position in ordered:
            levels[position] = levels[position]._replace(axis=levels[position].axis.replace(kind="opaque"))
        store = build.store(result.buffer, *step(result, _index(levels)), self.origin)
        levels.sort(key=lambda level: level.axis.kind != "spatial")
        axes = tuple(level.axis for level in levels)
        block = Block(f"{result.buffer.name}_step", axes, None, (store,), origin=self.origin)
        self._stages.append(LoopStage(result.buffer, self._stages.pop().nest + self._nest(levels, (block,))))
        return result

    def stages_for(self, result: Tensor) -> list[LoopStage]:
        """The stages that a result depends on, itself last."""
        needed, stages = {result.buffer}, []
        for stage in reversed(self._stages):
            if stage.buffer in needed:
                stages.append(stage)
                needed.update(load.buffer for load in find(stage.nest, Load))
        return stages[::-1]

    def _tensor(self, name: str, shape: Sequence[Expr], dtype: DType) -> Tensor:
        return Tensor(Buffer(name or self.name, tuple(shape), dtype, origin=self.origin), name or self.name)

    def _levels(self, letter: str, extents: Sequence[Expr], kind: AxisKind) -> list[_Level]:
        levels = []
        for position, extent in enumerate(extents):
            name = f"{letter}{position}" if len(extents) > 1 else letter
            loop_var, block_var = (Var(each, dtype=extent.dtype, origin=self.origin) for each in (name, f"v{name}"))
            axis = Axis(block_var, kind, self.const(0, extent.dtype), extent, loop_var, origin=self.origin)
            levels.append(_Level(loop_var, axis))
        return levels

    def _assign(self, result: Tensor, levels: list[_Level], value: Expr, first: Suite = (), suffix: str = "") -> Suite:
        store = build.store(result.buffer, _index(levels[: result.rank]), value, self.origin)
        axes = tuple(level.axis for level in levels)
        return (Block(result.buffer.name + suffix, axes, None, (*first, store), origin=self.origin),)

    def _nest(self, levels: list[_Level], body: Suite) -> Suite:
        for loop_var, axis in reversed(levels):
            body = (For(loop_var, axis.start, axis.stop, body, origin=self.origin),)
        return body


def _index(levels: list[_Level]) -> Index:
    return tuple(level.axis.var for level in levels)


def replaced(items: Sequence[Expr], axis: int, item: Expr) -> Index:
    """A shape or an index with another item at one axis."""
    return (*items[:axis], item, *items[axis + 1 :])


def identity(combine: type[Binary], dtype: DType) -> float:
    """The value that leaves any other unchanged."""
    lowest, highest = (float("-inf"), float("inf")) if dtype.is_float else (dtype.lowest, dtype.highest)
    identities: dict[type[Binary], float] = {Add: 0, Mul: 1, Max: lowest, Min: highest}
    return identities[combine]


def working_type(dtype: DType) -> DType:
    """The type to do long arithmetic in. A sum of ones stops growing at 2048 in float16, and at 256 in bfloat16."""
    return FLOAT32 if dtype.is_half else dtype


def widened(value: Expr) -> Expr:
    return build.cast(value, working_type(value.dtype))
