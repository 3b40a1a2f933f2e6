"""One step of training. After the rate and the step count come the weights, their gradients, and each kind of state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.graph import Operand

TRAINING = "ai.onnx.preview.training"

Operands = tuple[Operand, ...]


def _each_weight(
    node: OnnxNode, inputs: Sequence[Operand], states: int, norm_coefficient: float, update: Callable[..., Operands]
) -> Operands:
    """`update` gets the rate, the count, a weight, its regularized gradient and its states."""
    weights, spare = divmod(len(inputs) - 2, 2 + states)
    if spare or weights < 1:
        raise node.invalid(f"`{node.op_type}` takes a rate, a count, and {2 + states} tensors for each weight.")
    results = []
    for first in range(weights):
        x, gradient, *rest = inputs[2 + first :: weights]
        rate, count = (node.cast(each, node.dtype(x)) for each in inputs[:2])
        results.append(update(rate, count, x, _mix(node, x, norm_coefficient, gradient, 1), *rest))
    return tuple(chain.from_iterable(zip(*results, strict=True)))


def _mix(node: OnnxNode, a: Operand, a_share: Operand | float, b: Operand, b_share: Operand | float) -> Operand:
    return node.call("add", node.call("multiply", a, a_share), node.call("multiply", b, b_share))


def _descend(node: OnnxNode, x: Operand, rate: Operand, direction: Operand) -> Operand:
    return node.call("subtract", x, node.call("multiply", rate, direction))


def _over_root(node: OnnxNode, direction: Operand, squares: Operand, epsilon: float) -> Operand:
    return node.call("divide", direction, node.call("add", node.call("sqrt", squares), epsilon))


@converts("Adagrad", domain=TRAINING)
def adagrad(node: OnnxNode, *inputs: Operand, decay_factor: float, epsilon: float, norm_coefficient: float) -> Operands:
    def update(rate: Operand, count: Operand, x: Operand, gradient: Operand, squares: Operand) -> Operands:
        rate = node.call("divide", rate, node.call("add", node.call("multiply", count, decay_factor), 1))
        squares = node.call("add", squares, node.call("square", gradient))
        return _descend(node, x, rate, _over_root(node, gradient, squares, epsilon)), squares

    return _each_weight(node, inputs, 1, norm_coefficient, update)


@converts("Momentum", domain=TRAINING)
def momentum(
    node: OnnxNode, *inputs: Operand, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> Operands:
    node.need_choice("mode", mode, ("standard", "nesterov"))

    def update(rate: Operand, count: Operand, x: Operand, gradient: Operand, velocity: Operand) -> Operands:
        share = node.call("where", node.call("greater", count, 0), node.number(beta, node.dtype(x)), 1)
        velocity = _mix(node, velocity, alpha, gradient, share)
        direction = velocity if mode == "standard" else _mix(node, velocity, alpha, gradient, 1)
        return _descend(node, x, rate, direction), velocity

    return _each_weight(node, inputs, 1, norm_coefficient, update)


@converts("Adam", domain=TRAINING)
def adam(
    node: OnnxNode,
    *inputs: Operand,
    alpha: float,
    beta: float,
    epsilon: float,
    norm_coefficient: float,
    norm_coefficient_post: float,
) -> Operands:
    def update(
        rate: Operand, count: Operand, x: Operand, gradient: Operand, mean: Operand, squares: Operand
    ) -> Operands:
        mean = _mix(node, mean, alpha, gradient, 1 - alpha)
        squares = _mix(node, squares, beta, node.call("square", gradient), 1 - beta)
        first, second = (node.call("subtract", 1, node.call("power", decay, count)) for decay in (alpha, beta))
        corrected = node.call("multiply", rate, node.call("divide", node.call("sqrt", second), first))
        rate = node.call("where", node.call("greater", count, 0), corrected, rate)
        moved = _descend(node, x, rate, _over_root(node, mean, squares, epsilon))
        return node.call("multiply", moved, 1 - norm_coefficient_post), mean, squares

    return _each_weight(node, inputs, 2, norm_coefficient, update)
