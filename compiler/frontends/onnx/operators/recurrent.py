"""Recurrent layers, unrolled: each step of the sequence becomes calls of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import INT32
from compiler.ir.graph import Operand, items

MAX_STEPS = 256

Activation = Callable[[Operand], Operand]
State = tuple[Operand, ...]  # the hidden state, and for an LSTM the cell's

_USUAL_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}  # whether each runs backward


def _activation(node: OnnxNode, name: str, alphas: Iterator[float], betas: Iterator[float]) -> Activation:
    """Only an activation that has an alpha or a beta takes one from the lists."""
    call = node.call
    match name.lower():
        case "sigmoid" | "tanh" as operator:
            return partial(call, operator)
        case "relu" | "softplus" as operator:
            return partial(call, f"nn.{operator}")
        case "softsign":
            return lambda x: call("divide", x, call("add", call("abs", x), 1))
        case "leakyrelu":
            return partial(call, "nn.leakyrelu", alpha=next(alphas, 0.01))
        case "hardsigmoid":
            slope, offset = next(alphas, 0.2), next(betas, 0.5)
            return lambda x: call("clip", call("add", call("multiply", x, slope), offset), min=0, max=1)
    raise node.unsupported(f"with the activation {name}", "Use Sigmoid, Tanh, Relu, LeakyRelu or HardSigmoid.")


class _Cell(NamedTuple):
    """One direction of a layer. A step is given the input's share of every gate, and the state so far."""

    node: OnnxNode
    recurrence: Operand
    bias: Operand | None
    peepholes: Operand | None
    activations: Sequence[Activation]
    clip: float | None

    def activated(self, which: int, *terms: Operand) -> Operand:
        total = terms[0] if len(terms) == 1 else self.node.call("add", *terms)
        if self.clip is not None:
            total = self.node.call("clip", total, min=-self.clip, max=self.clip)
        return self.activations[which](total)

    def parts(self, gates: Operand, count: int, axis: int = -1) -> Sequence[Operand]:
        return items(self.node.call("split", gates, indices_or_sections=count, axis=axis))

    def recurred(self, hidden: Operand) -> Operand:
        return _linear(self.node, hidden, self.recurrence, self.bias)

    def rnn(self, given: Operand, state: State) -> State:
        return (self.activated(0, given, self.recurred(state[0])),)

    def gru(self, given: Operand, state: State, linear_before_reset: int) -> State:
        call, (hidden,) = self.node.call, state
        new, old = self.parts(given, 3), self.parts(self.recurred(hidden), 3)
        update, reset = (self.activated(0, new[gate], old[gate]) for gate in (0, 1))
        if linear_before_reset:
            remembered: Operand = call("multiply", reset, old[2])
        else:
            bias = None if self.bias is None else self.parts(self.bias, 3)[2]
            weight = self.parts(self.recurrence, 3, axis=0)[2]
            remembered = _linear(self.node, call("multiply", reset, hidden), weight, bias)
        fresh = call("multiply", call("subtract", 1, update), self.activated(1, new[2], remembered))
        return (call("add", fresh, call("multiply", update, hidden)),)

    def lstm(self, given: Operand, state: State, input_forget: int) -> State:
        call, (hidden, cell) = self.node.call, state
        gates = self.parts(call("add", given, self.recurred(hidden)), 4)  # input, output, forget, and the new cell
        peepholes = () if self.peepholes is None else self.parts(self.peepholes, 3)

        def gate(which: int, seen: Operand) -> Operand:
            return self.activated(0, gates[which], *([call("multiply", peepholes[which], seen)] if peepholes else []))

        admitted = gate(0, cell)
        kept = call("subtract", 1, admitted) if input_forget else gate(2, cell)
        cell = call("add", call("multiply", kept, cell), call("multiply", admitted, self.activated(1, gates[3])))
        return call("multiply", gate(1, cell), self.activations[2](cell)), cell


def _linear(node: OnnxNode, x: Operand, weight: Operand, bias: Operand | None) -> Operand:
    return node.call("linear", x, weight, *([] if bias is None else [bias]))


def _row(node: OnnxNode, tensor: Operand, index: int, axis: int = 0) -> Operand:
    return node.call("take", tensor, node.builder.number(index, INT32), axis=axis)


@converts("RNN", "GRU", "LSTM", since=7)
def recurrent(
    node: OnnxNode,
    x: Operand,
    weights: Operand,
    recurrences: Operand,
    biases: Operand | None = None,
    lengths: Operand | None = None,
    first_hidden: Operand | None = None,
    first_cell: Operand | None = None,
    peepholes: Operand | None = None,
    *,
    direction: str,
    hidden_size: int | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> tuple[Operand, ...]:
    if direction not in _DIRECTIONS:
        raise node.invalid(f'There is no direction "{direction}".', f"Use one of {', '.join(_DIRECTIONS)}.")
    directions, usual, time = _DIRECTIONS[direction], _USUAL_ACTIVATIONS[node.op_type], int(layout != 0)
    dtype = node.dtype(x)
    x, weights, recurrences = map(node.widened, (x, weights, recurrences))
    biases, peepholes, *firsts = (each and node.widened(each) for each in (biases, peepholes, first_hidden, first_cell))
    firsts = firsts[: 1 + (node.op_type == "LSTM")]
    stacked = [(weights, 3, 0), (recurrences, 3, 0), (biases, 2, 0), (peepholes, 2, 0)]
    if node.rank(x) != 3 or any(
        each is not None and (node.rank(each) != rank or node.static_size(each, axis) != len(directions))
        for each, rank, axis in (*stacked, *((first, 3, time) for first in firsts))
    ):
        raise node.invalid(f"The inputs do not have the shapes of a {direction} layer.")
    steps, width = node.static_size(x, time), node.static_size(recurrences, 2)
    if not 0 < steps <= MAX_STEPS:
        raise node.unsupported(f"over {steps} steps", f"Use a sequence of 1 to {MAX_STEPS}: each step is written out.")
    names = activations or usual * len(directions)
    if hidden_size not in (None, width) or len(names) < len(usual) * len(directions):
        raise node.invalid(f"`hidden_size` should be {width}, with {len(usual)} `activations` for each direction.")
    alphas, betas = iter(activation_alpha), iter(activation_beta)
    functions = [_activation(node, name, alphas, betas) for name in names]
    zeros = node.call("zeros", shape=[node.shape(x)[1 - time], width], dtype=node.dtype(x))
    results = []
    for index, is_backward in enumerate(directions):
        own_bias, own_peepholes = (None if each is None else _row(node, each, index) for each in (biases, peepholes))
        halves = (None, None) if own_bias is None else items(node.call("split", own_bias, indices_or_sections=2))
        cell = _Cell(
            node, _row(node, recurrences, index), halves[1], own_peepholes, functions[index * len(usual) :], clip
        )
        advance: dict[str, Any] = {
            "RNN": cell.rnn,
            "GRU": partial(cell.gru, linear_before_reset=linear_before_reset),
            "LSTM": partial(cell.lstm, input_forget=input_forget),
        }
        given = _linear(node, x, _row(node, weights, index), halves[0])
        state = tuple(zeros if first is None else _row(node, first, index, time) for first in firsts)
        outputs = {}
        for step in range(steps)[:: -1 if is_backward else 1]:
            following = advance[node.op_type](_row(node, given, step, time), state)
            outputs[step] = following[0]
            if lengths is not None:  # a sequence that has ended keeps its state, and gives zeros
                running = node.call("expand_dims", node.call("greater", lengths, step), axis=1)
                outputs[step] = node.call("where", running, following[0], zeros)
                following = tuple(node.call("where", running, *pair) for pair in zip(following, state, strict=True))
            state = following
        if lengths is not None:  # as in ONNX Runtime, an empty sequence ends in zeros, not in its first state
            has_steps = node.call("expand_dims", node.call("greater", lengths, 0), axis=1)
            state = tuple(node.call("where", has_steps, each, zeros) for each in state)
        sequence = node.call("stack", node.builder.tuple_of(outputs[step] for step in range(steps)), axis=time)
        results.append((sequence, *state))
    return tuple(
        node.cast(node.call("stack", node.builder.tuple_of(each), axis=time + (position == 0)), dtype)
        for position, each in enumerate(zip(*results, strict=True))
    )
