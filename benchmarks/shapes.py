"""Draws models of one operator, or a few, in shapes that no rule was written for.

Each kind picks its own sizes, axes and strides. A draw is repeated until its work is in a range where a launch is a
small part of the time, and a run is still short.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import onnx

from examples.workloads import Graph

ELEMENTS = (1 << 19, 1 << 22)  # of the largest tensor, where each is read about once
PRODUCTS = (1 << 24, 1 << 28)  # multiplications, where each element is read many times
SYMBOLIC_SHARE = 0.2


class Drawn(NamedTuple):
    model: onnx.ModelProto  # with fixed sizes
    symbolic: dict[tuple[str, int], str]  # by input and axis, the names of sizes that are to be left open

    def with_open_sizes(self) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        inputs = {each.name: each.type.tensor_type.shape for each in model.graph.input}
        for (name, axis), symbol in self.symbolic.items():
            inputs[name].dim[axis].dim_param = symbol
        del model.graph.value_info[:]
        model.graph.output[0].type.tensor_type.ClearField("shape")
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)


class OutOfRange(Exception):
    pass


class Draw:
    """One attempt at one model."""

    def __init__(self, chance: random.Random) -> None:
        self.chance, self.graph = chance, Graph("drawn")
        self.words: list[str] = []
        self.symbolic: dict[tuple[str, int], str] = {}

    def size(self, least: int, most: int) -> int:
        """Small ones are as likely as large ones. It is prime, odd, a multiple of 8, or whatever came."""
        size = round(math.exp(self.chance.uniform(math.log(least), math.log(most))))
        match self.chance.choice(("prime", "odd", "round", "any")):
            case "prime":
                return next(n for n in range(size, 2 * size + 2) if all(n % d for d in range(2, math.isqrt(n) + 1)))
            case "odd":
                return size | 1
            case "round" if size > 8:
                return size // 8 * 8
        return size

    def sizes(self, rank: int) -> list[int]:
        sizes = [self.size(3, 4096 if rank == 2 else 512) for _ in range(rank)]
        self.require(math.prod(sizes), ELEMENTS)
        return sizes

    def choose(self, name: str, *choices: int) -> int:
        self.words.append(f"{name} {(chosen := self.chance.choice(choices))}")
        return chosen

    def require(self, work: int, bounds: tuple[int, int]) -> None:
        if not bounds[0] <= work <= bounds[1]:
            raise OutOfRange

    def input(self, name: str, *shape: int, may_be_open: range = range(0)) -> str:
        spelled = list(map(str, shape))
        if may_be_open and self.chance.random() < SYMBOLIC_SHARE:
            axis = self.chance.choice(may_be_open)
            self.symbolic[name, axis], spelled[axis] = "n", f"(n={shape[axis]})"
        self.words.append("x".join(spelled))
        return self.graph.input(name, *shape)

    def tensor(self) -> tuple[str, int]:
        """An input of any rank, any of whose sizes may be symbolic, and that rank."""
        rank = self.chance.choice((2, 3))
        return self.input("x", *self.sizes(rank), may_be_open=range(rank)), rank

    def image(self, channels: int) -> tuple[str, int]:
        """An input, and the pixels in its batch."""
        batch, height = self.chance.choice((1, 1, 2, 3, 5, 8)), self.size(7, 120)
        width = self.chance.choice((height, self.size(7, 120)))
        return self.input("x", batch, channels, height, width, may_be_open=range(1)), batch * height * width


def broadcast(draw: Draw) -> str:
    sizes, graph = draw.sizes(3), draw.graph
    kept = draw.choose("along", 0, 1, 2)
    x = draw.input("x", *sizes, may_be_open=range(kept))
    scale = graph.normal(*(size if axis == kept else 1 for axis, size in enumerate(sizes)), mean=1.0)
    draw.words.append(function := draw.chance.choice(("Relu", "Sigmoid", "Tanh", "Erf")))
    return graph.op(function, graph.op("Mul", x, scale))


def transpose(draw: Draw) -> str:
    x, rank = draw.tensor()
    order = draw.chance.choice([(1, 0)] if rank == 2 else [(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)])
    draw.words.append(f"to {''.join(map(str, order))}")
    return draw.graph.op("Transpose", x, perm=order)


def reduce(draw: Draw) -> str:
    x, rank = draw.tensor()
    axes = sorted(draw.chance.sample(range(rank), draw.chance.randint(1, rank - 1)))
    kind = draw.chance.choice(("Mean", "Max", "SumSquare"))
    draw.words.append(f"{kind} over {''.join(map(str, axes))}")
    return draw.graph.op(f"Reduce{kind}", x, axes=axes, keepdims=draw.chance.randint(0, 1))


def argmax(draw: Draw) -> str:
    x, rank = draw.tensor()
    return draw.graph.op("ArgMax", x, axis=draw.choose("axis", *range(rank)), keepdims=0)


def softmax(draw: Draw) -> str:
    x, rank = draw.tensor()
    return draw.graph.op("Softmax", x, axis=draw.choose("axis", *range(rank), rank - 1, rank - 1))


def layernorm(draw: Draw) -> str:
    rows, width = draw.sizes(2)
    return draw.graph.layer_norm(draw.input("x", rows, width, may_be_open=range(1)), width)


def dense(draw: Draw) -> str:
    rows, depth, columns = draw.size(2, 1024), draw.size(16, 2048), draw.size(8, 2048)
    draw.require(rows * depth * columns, PRODUCTS)
    x = draw.input("x", rows, depth, may_be_open=range(1))
    draw.words.append(f"to {columns}")
    return draw.graph.op("Relu", draw.graph.dense(x, depth, columns))


def matmul(draw: Draw) -> str:
    batch = [draw.size(2, 64)] * draw.chance.randint(0, 1)
    rows, depth, columns = (draw.size(8, 1024) for _ in range(3))
    draw.require(math.prod(batch) * rows * depth * columns, PRODUCTS)
    return draw.graph.op("MatMul", draw.input("a", *batch, rows, depth), draw.input("b", *batch, depth, columns))


def thin(draw: Draw) -> str:
    """A large matrix, and up to four rows before it or columns after it."""
    (rows, columns), few = draw.sizes(2), draw.chance.randint(1, 4)
    first, second = draw.chance.choice([((few, rows), (rows, columns)), ((rows, columns), (columns, few))])
    return draw.graph.op("MatMul", draw.input("a", *first), draw.input("b", *second))


def conv(draw: Draw) -> str:
    groups = draw.choose("groups", 1, 1, 1, 2, 4)
    size, stride = draw.choose("window", 1, 1, 3, 3, 5), draw.choose("stride", 1, 1, 2)
    before, after = groups * draw.size(3, 256 // groups), groups * draw.size(8, 256 // groups)
    x, pixels = draw.image(before)
    draw.require(pixels // stride**2 * before * after // groups * size**2, PRODUCTS)
    draw.words.append(f"to {after}")
    convolved = draw.graph.conv(x, before, after, size, stride=stride, pad=size // 2, groups=groups, bias=True)
    return draw.graph.op("Relu", convolved)


def depthwise(draw: Draw) -> str:
    size, stride, channels = draw.choose("window", 3, 3, 5), draw.choose("stride", 1, 2), draw.size(16, 512)
    x, pixels = draw.image(channels)
    draw.require(pixels * channels, ELEMENTS)
    return draw.graph.conv(x, channels, channels, size, stride=stride, pad=size // 2, groups=channels)


def pool(draw: Draw) -> str:
    draw.words.append(kind := draw.chance.choice(("Max", "Average")))
    size, stride, channels = draw.choose("window", 2, 3), draw.choose("stride", 1, 2, 2), draw.size(8, 256)
    x, pixels = draw.image(channels)
    draw.require(pixels * channels, ELEMENTS)
    pads = [draw.choose("pad", 0, size // 3)] * 4
    return draw.graph.op(f"{kind}Pool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=pads)


def attention(draw: Draw) -> str:
    heads, length, width, graph = draw.size(2, 16), draw.size(32, 512), draw.size(16, 128), draw.graph
    draw.require(2 * heads * length * length * width, PRODUCTS)
    query = draw.input("query", heads, length, width)
    key, value = (graph.input(name, heads, length, width) for name in ("key", "value"))
    scores = graph.op("MatMul", query, graph.op("Transpose", key, perm=[0, 2, 1]))
    scaled = graph.op("Mul", scores, graph.constant(np.array(width**-0.5, np.float32)))
    return graph.op("MatMul", graph.op("Softmax", scaled, axis=-1), value)


_STREAMING = (broadcast, transpose, reduce, argmax, softmax, layernorm, thin, depthwise, pool)
_COMPUTING = (dense, matmul, conv, attention)
KINDS: dict[str, Callable[[Draw], str]] = {kind.__name__: kind for kind in (*_STREAMING, *_COMPUTING)}


def draw_model(kind: str, chance: random.Random) -> tuple[str, Drawn]:
    """A description, and the model."""
    while True:
        draw = Draw(chance)
        try:
            model = draw.graph.model(KINDS[kind](draw))
        except OutOfRange:
            continue
        return f"{kind} {', '.join(draw.words)}", Drawn(model, draw.symbolic)


def draw_models(kinds: list[str], each: int, seed: int) -> Iterator[tuple[str, Drawn]]:
    """A kind's models depend on the seed alone, and not on which other kinds are drawn."""
    for kind in kinds:
        chance = random.Random(f"{seed} {kind}")
        yield from (draw_model(kind, chance) for _ in range(each))
