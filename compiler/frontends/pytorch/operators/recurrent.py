"""Recurrent layers, and their single steps."""

from __future__ import annotations

from functools import partial
from typing import Any

from compiler.frontends.graph.recurrent import MAX_STEPS, RecurrentCell
from compiler.frontends.pytorch.operators.activations import dropout as drop
from compiler.frontends.pytorch.operators.aten import Aten, Tensor
from compiler.frontends.pytorch.operators.converter import converts


def _declare(name: str, gates: str, *activations: str) -> None:
    def cell_of(aten: Aten, weight: Tensor, bias: Tensor | None, projection: Tensor | None = None) -> RecurrentCell:
        functions = [partial(aten.call, each) for each in activations]
        return RecurrentCell(aten, gates, functions, weight, bias, projection=projection)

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
        if aten.static_size(x, time) * num_layers * directions > MAX_STEPS:
            raise aten.refuse(f"a recurrent layer of more than {MAX_STEPS} steps in all", "Use a shorter sequence.")
        count, finals = len(params) // (num_layers * directions), []
        for layer in range(num_layers):
            x, passes = drop(aten, x, dropout, train) if layer else x, []
            for place in range(layer * directions, (layer + 1) * directions):
                input_weight, hidden_weight, *rest = params[place * count : (place + 1) * count]
                input_bias, hidden_bias, *projection = rest if has_biases else (None, None, *rest)
                first = [aten.pick(each, place) for each in (hx if isinstance(hx, list) else [hx])]
                cell = cell_of(aten, hidden_weight, hidden_bias, *projection)
                given = aten.call("linear", x, input_weight, input_bias)
                sequence, *last = cell.run(given, first, time, is_backward=place % directions == 1)
                passes.append(sequence)
                finals.append(last)
            x = aten.join(passes, -1)
        return [x, *(aten.stack(states, 0) for states in zip(*finals, strict=True))]

    @converts(f"{name}_cell")
    def one_step(
        aten: Aten,
        x: Tensor,
        hx: Any,
        w_ih: Tensor,
        w_hh: Tensor,
        b_ih: Tensor | None = None,
        b_hh: Tensor | None = None,
    ) -> Tensor | list[Tensor]:
        state = hx if isinstance(hx, list) else [hx]
        following = cell_of(aten, w_hh, b_hh).step(aten.call("linear", x, w_ih, b_ih), state)
        return list(following) if isinstance(hx, list) else following[0]


_declare("lstm", "ifno", "sigmoid", "tanh", "tanh")
_declare("gru", "rzn", "sigmoid", "tanh")
_declare("rnn_tanh", "n", "tanh")
_declare("rnn_relu", "n", "nn.relu")
