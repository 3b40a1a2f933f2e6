"""RNN, GRU and LSTM. Their weights are stacked, with one slice for each direction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from compiler.frontends.graph.recurrent import MAX_STEPS, Activation, RecurrentCell
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.graph import Operand, items

_GATES = {"RNN": "n", "GRU": "zrn", "LSTM": "iofn"}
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
    node.need_choice("direction", direction, _DIRECTIONS)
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
        halves = items(node.call("split", node.pick(biases, index), indices_or_sections=2)) if biases else (None, None)
        cell = RecurrentCell(
            node,
            _GATES[node.op_type],
            functions[index * len(usual) :],
            node.pick(recurrences, index),
            halves[1],
            clip=clip,
            resets_first=not linear_before_reset,
            peepholes=peepholes and node.pick(peepholes, index),
            forgets_as_it_admits=bool(input_forget),
        )
        given = node.call("linear", x, node.pick(weights, index), halves[0])
        state = [node.pick(first, index, time) if first else zeros for first in firsts]
        results.append(cell.run(given, state, time, is_backward, lengths))
    outputs = enumerate(zip(*results, strict=True))
    return tuple(node.cast(node.stack(each, time + (position == 0)), dtype) for position, each in outputs)
