"""Evaluates an expression from inside a loop before the loop runs, for all iterations at once."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from compiler.ir.expr import Expr, Load, Var
from compiler.ir.stmt import For
from compiler.ir.visit import walk
from compiler.reference.expressions import Evaluator
from compiler.reference.faults import Fault
from compiler.reference.lanes import LaneAxis, Mask, Value
from compiler.reference.outline import Outline

MAX_POINTS = 1 << 22


class Preview:
    """Guards inside the loop are ignored, so an answer covers every iteration that will run, and perhaps more."""

    def __init__(self, outer: Evaluator, outline: Outline, position: Callable[[For], int], mask: Mask) -> None:
        self._outer = outer
        self._outline = outline
        self._position = position
        self._mask = mask
        self._changing = {outer.regions[buffer].root for buffer in outline.stored}
        self._evaluator = Evaluator(outer.run)
        self._evaluator.regions = outer.regions
        self._evaluator.arguments = outer.arguments
        self._evaluator.turn = outer.turn
        self.values = self._evaluator.values

    def value(self, expr: Expr) -> Value | None:
        """None if it depends on what the loop computes, or has too many cases."""
        if isinstance(expr, Var):
            return self._variable(expr)
        shapes = [] if self._mask is None else [self._mask.shape]
        for node in walk(expr):
            if isinstance(node, Load) and not self._is_settled(node):
                return None
            if isinstance(node, Var):
                if (value := self._variable(node)) is None:
                    return None
                shapes.append(value.shape)
        if math.prod(np.broadcast_shapes(*set(shapes))) > MAX_POINTS:
            return None
        try:
            return self._evaluator.value(expr, self._mask)
        except Fault:  # perhaps in an iteration that a guard skips; if not, the real run will report it
            return None

    def _is_settled(self, load: Load) -> bool:
        """Whether it reads an argument that the loop leaves alone."""
        if self._outline.outer_buffer(load.buffer) is not load.buffer:
            return False
        root = self._outer.regions[load.buffer].root
        return root not in self._changing and self._outer.run.memories[root].written is None

    def _variable(self, var: Var) -> Value | None:
        if var not in self.values:
            if var not in self._outline.definitions:
                self.values[var] = self._outer.values[var]
            elif isinstance(definition := self._outline.definitions[var], For):
                self.values[var] = self._counter(definition)
            else:
                self.values[var] = None if definition is None else self.value(definition)
        return self.values[var]

    def _counter(self, loop: For) -> Value | None:
        start, stop = self.value(loop.start), self.value(loop.stop)
        if start is None or stop is None or loop.thread:
            return None
        trips = int(np.max(stop.astype(np.int64) - start.astype(np.int64)))
        if trips <= 1:
            return start
        if trips * start.size > MAX_POINTS:
            return None
        return start + LaneAxis(self._position(loop), trips).indices().astype(start.dtype)
