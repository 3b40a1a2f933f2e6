"""Recurrent layers. A graph has no loops, so each step of the sequence becomes calls of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from compiler.frontends.graph.axes import along
from compiler.frontends.graph.builder import Builder
from compiler.ir.graph import Operand, items

MAX_STEPS = 256

Activation = Callable[[Operand], Operand]
State = Sequence[Operand]  # the hidden state, and for an LSTM the cell's


@dataclass(frozen=True)
class RecurrentCell:
    """One direction of a layer. A step is given the input's share of every gate, and the state so far.

    `gates` has a letter for each, in the order of the format's weights. A plain cell has only the new value, `n`. A GRU
    adds its reset and update gates, `r` and `z`. An LSTM adds its input, forget and output gates, `i`, `f` and `o`.
    """

    builder: Builder
    gates: str
    activations: Sequence[Activation]  # of the gates, of the new value and of an LSTM's output; a plain cell has one
    recurrence: Operand
    bias: Operand | None
    clip: float | None = None
    resets_first: bool = False  # of a GRU: whether the reset gate comes before the product with the weights
    peepholes: Operand | None = None  # these three are of an LSTM
    forgets_as_it_admits: bool = False
    projection: Operand | None = None

    def run(self, given: Operand, state: State, time: int, is_backward: bool, lengths: Operand | None = None) -> State:
        """The hidden states of all the steps, and then the last state. `time` is the axis of the steps."""
        builder, outputs = self.builder, {}

        def until_the_end(step: int, new: Operand, old: Operand | float) -> Operand:
            """A sequence that has ended keeps its state, and gives zeros."""
            if lengths is None:
                return new
            return builder.call("where", along(builder, builder.call("greater", lengths, step), 0, 2), new, old)

        for step in range(builder.static_size(given, time))[:: -1 if is_backward else 1]:
            following = self.step(builder.pick(given, step, time), state)
            outputs[step] = until_the_end(step, following[0], 0)
            state = [until_the_end(step, *pair) for pair in zip(following, state, strict=True)]
        sequence = builder.stack(map(outputs.__getitem__, sorted(outputs)), time)
        return [sequence, *(until_the_end(0, each, 0) for each in state)]  # as in ONNX Runtime, no step gives zeros

    def step(self, given: Operand, state: State) -> State:
        recurred = self.builder.call("linear", state[0], self.recurrence, self.bias)
        if self.gates == "n":
            return [self._activated(0, given, recurred)]
        return self._gru(given, recurred, state[0]) if "z" in self.gates else self._lstm(given, recurred, state[1])

    def _gru(self, given: Operand, recurred: Operand, hidden: Operand) -> State:
        call, new, old = self.builder.call, self._parts(given), self._parts(recurred)
        update, reset = (self._activated(0, new[gate], old[gate]) for gate in "zr")
        if self.resets_first:
            bias, weight = self.bias and self._parts(self.bias)["n"], self._parts(self.recurrence, axis=0)["n"]
            remembered = call("linear", call("multiply", reset, hidden), weight, bias)
        else:
            remembered = call("multiply", reset, old["n"])
        fresh = call("multiply", call("subtract", 1, update), self._activated(1, new["n"], remembered))
        return [call("add", fresh, call("multiply", update, hidden))]

    def _lstm(self, given: Operand, recurred: Operand, cell: Operand) -> State:
        call, gates = self.builder.call, self._parts(self.builder.call("add", given, recurred))
        peepholes = self.peepholes and self._parts(self.peepholes, gates=self.gates.replace("n", ""))

        def gate(name: str, seen: Operand) -> Operand:
            return self._activated(0, gates[name], call("multiply", peepholes[name], seen) if peepholes else None)

        admitted = gate("i", cell)
        kept = call("subtract", 1, admitted) if self.forgets_as_it_admits else gate("f", cell)
        cell = call("add", call("multiply", kept, cell), call("multiply", admitted, self._activated(1, gates["n"])))
        hidden = call("multiply", gate("o", cell), self.activations[2](cell))
        return [call("linear", hidden, self.projection) if self.projection else hidden, cell]

    def _activated(self, which: int, total: Operand, more: Operand | None = None) -> Operand:
        total = self.builder.call("add", total, more) if more else total
        if self.clip is not None:
            total = self.builder.call("clip", total, min=-self.clip, max=self.clip)
        return self.activations[which](total)

    def _parts(self, whole: Operand, axis: int = -1, gates: str = "") -> dict[str, Operand]:
        parts = self.builder.call("split", whole, indices_or_sections=len(gates or self.gates), axis=axis)
        return dict(zip(gates or self.gates, items(parts), strict=True))
