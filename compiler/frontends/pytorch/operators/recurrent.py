"""Recurrent layers. A graph has no loops, so their steps are written out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from compiler.frontends.pytorch.operators.activations import dropout as drop
from compiler.frontends.pytorch.operators.arithmetic import add, sub
from compiler.frontends.pytorch.operators.aten import Aten, Tensor
from compiler.frontends.pytorch.operators.converter import converts
from compiler.frontends.pytorch.operators.layers import linear
from compiler.frontends.pytorch.operators.movement import cat, stack
from compiler.frontends.pytorch.operators.views import chunk, select, unbind

MAX_STEPS = 256

# From the input's and the hidden state's shares of the gates, and the state, to the next state.
_Step = Callable[[Aten, Tensor, Tensor, list[Tensor]], list[Tensor]]


def _lstm(aten: Aten, from_input: Tensor, from_hidden: Tensor, state: list[Tensor]) -> list[Tensor]:
    admit, keep, candidate, show = chunk(aten, add(aten, from_input, from_hidden), 4, -1)

    def gated(gate: Tensor, value: Tensor) -> Tensor:
        return aten.call("multiply", aten.call("sigmoid", gate), value)

    memory = add(aten, gated(keep, state[1]), gated(admit, aten.call("tanh", candidate)))
    return [gated(show, aten.call("tanh", memory)), memory]


def _gru(aten: Aten, from_input: Tensor, from_hidden: Tensor, state: list[Tensor]) -> list[Tensor]:
    inputs, hiddens = chunk(aten, from_input, 3, -1), chunk(aten, from_hidden, 3, -1)
    reset, update = (aten.call("sigmoid", add(aten, inputs[gate], hiddens[gate])) for gate in (0, 1))
    candidate = aten.call("tanh", add(aten, inputs[2], aten.call("multiply", reset, hiddens[2])))
    return [add(aten, candidate, aten.call("multiply", sub(aten, state[0], candidate), update))]


def _plain(activation: str) -> _Step:
    return lambda aten, from_input, from_hidden, state: [aten.call(activation, add(aten, from_input, from_hidden))]


def _declare(name: str, step: _Step) -> None:
    @converts(name)
    def layers(
        aten: Aten,
        x: Tensor,
        hx: Any,
        params: list[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[Tensor]:
        time, directions = int(batch_first), 1 + bidirectional
        if aten.static(aten.size(x, time)) * num_layers * directions > MAX_STEPS:
            raise aten.refuse(f"a recurrent layer of more than {MAX_STEPS} steps in all", "Use a shorter sequence.")
        count, finals = len(params) // (num_layers * directions), []
        for layer in range(num_layers):
            x, passes = drop(aten, x, dropout, train) if layer else x, []
            for direction, order in enumerate([1, -1][:directions]):
                place = layer * directions + direction
                input_weight, hidden_weight, *rest = params[place * count : (place + 1) * count]
                input_bias, hidden_bias, *projection = rest if has_biases else (None, None, *rest)
                state, outputs = [select(aten, each, 0, place) for each in (hx if isinstance(hx, list) else [hx])], []
                for from_input in unbind(aten, linear(aten, x, input_weight, input_bias), time)[::order]:
                    state = step(aten, from_input, linear(aten, state[0], hidden_weight, hidden_bias), state)
                    for weight in filter(None, projection):
                        state[0] = linear(aten, state[0], weight)
                    outputs.append(state[0])
                passes.append(stack(aten, outputs[::order], time))
                finals.append(state)
            x = cat(aten, passes, -1)
        return [x, *(stack(aten, list(states)) for states in zip(*finals, strict=True))]

    @converts(f"{name}_cell")
    def cell(
        aten: Aten,
        x: Tensor,
        hx: Any,
        w_ih: Tensor,
        w_hh: Tensor,
        b_ih: Tensor | None = None,
        b_hh: Tensor | None = None,
    ) -> Tensor | list[Tensor]:
        state = hx if isinstance(hx, list) else [hx]
        state = step(aten, linear(aten, x, w_ih, b_ih), linear(aten, state[0], w_hh, b_hh), state)
        return state if isinstance(hx, list) else state[0]


_declare("lstm", _lstm)
_declare("gru", _gru)
_declare("rnn_tanh", _plain("tanh"))
_declare("rnn_relu", _plain("nn.relu"))
