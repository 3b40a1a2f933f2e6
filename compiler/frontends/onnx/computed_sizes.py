"""Sizes that a model computes from its data, as opposed to those that follow from shapes or that an input gives.

The host puts each into its final form, with ONNX's rules for 0, -1 and the ends of a slice, and then reads it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from compiler.common.side import Side
from compiler.frontends.graph.constants import SizesNeeded
from compiler.frontends.onnx.converter import OnnxNode
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT64, INT64
from compiler.ir.expr import Expr
from compiler.ir.graph import Operand

Entry = Expr | Operand  # a size, or an int64 of rank 0 on the host

_KEEP_ORDER = ("reshape", "expand_dims", "squeeze", "flatten")
_MOVES = (*_KEEP_ORDER, "astype", "concat", "stack", "take", "strided_slice", "split")


def is_computed(node: OnnxNode, tensor: Operand) -> bool:
    """Whether its value is left to the run. If not, it is a formula, or is taken from inputs that are specialised."""
    if not node.sources(tensor):
        try:
            node.as_sizes(tensor) if node.dtype(tensor).is_integer else node.known(tensor)
        except SizesNeeded as needed:
            return not node.knows_sizes(needed.names) and node.defers()
        return False
    return not _is_taken_from_inputs(node, tensor) and node.defers()


def _is_taken_from_inputs(node: OnnxNode, tensor: Operand) -> bool:
    pending, seen = list(g.variables_read(tensor)), set()
    while pending:
        if (var := pending.pop()) in seen or not node.sources(var):
            continue
        seen.add(var)
        if (made := node.definition(var)) is var:
            if not node.is_input(var):
                return False
        elif isinstance(made, g.GraphCall) and getattr(made, "operator", "") not in _MOVES:
            return False
        else:
            pending += g.variables_read(made)
    return True


def entries(node: OnnxNode, tensor: Operand) -> list[Entry]:
    """Its elements. Those that were joined to computed ones are still known."""
    if not is_computed(node, tensor):
        return list(node.as_sizes(tensor))
    match node.definition(tensor):
        case g.CallOperator("concat", (parts,)) if node.rank(tensor) == 1:
            return [each for part in g.items(parts) for each in entries(node, part)]
        case g.CallOperator(operator, (source,)) if operator in _KEEP_ORDER:
            return entries(node, source)
    count = node.static(node.product(node.shape(tensor)))
    vector = node.reshape(node.cast(on_host(node, tensor), INT64), [count])
    return [node.pick(vector, place) for place in range(count)]


def on_host(node: OnnxNode, tensor: Operand) -> Operand:
    return node.place("to_vdevice", tensor, Side.HOST)


def sizes_of(
    node: OnnxNode, tensor: Operand, settle: Callable[[int, Operand], Operand] = lambda position, entry: entry
) -> list[Expr]:
    """`settle` is given each computed entry and its position, and gives the number to read."""
    numbered = enumerate(entries(node, tensor))
    return [each if isinstance(each, Expr) else node.read_size(settle(at, each)) for at, each in numbered]


def reshaped_sizes(node: OnnxNode, x: Operand, wanted: list[Entry], *, allowzero: bool) -> list[Expr]:
    """A 0 copies the tensor's size, and a -1 takes what is left."""
    own, numbers = node.shape(x), []
    for axis, entry in enumerate(wanted):
        number = node.size_scalar(entry) if isinstance(entry, Expr) else entry
        if axis < len(own) and not allowzero:
            number = node.call("where", node.call("equal", number, 0), node.size_scalar(own[axis]), number)
        numbers.append(number)
    others = reduce(lambda a, b: node.call("multiply", a, b), (node.call("abs", each) for each in numbers))
    left = node.call("floor_divide", node.size_scalar(node.product(own)), node.call("maximum", others, 1))

    def size(axis: int, entry: Entry, number: Operand) -> Expr:
        if isinstance(entry, Expr) and (known := build.int_value(entry)) != -1:
            return own[node.axis(x, axis)] if known == 0 and not allowzero else entry
        return node.read_size(node.call("where", node.call("equal", number, -1), left, number))

    return list(map(size, range(len(wanted)), wanted, numbers))


def slice_bound(node: OnnxNode, bound: Operand, size: Expr) -> Operand:
    """For a forward slice: counted from the front, and within the axis."""
    length = node.size_scalar(size)
    before_start = node.call("less", bound, 0)
    from_front = node.call("add", bound, node.call("where", before_start, length, 0))
    return node.call("minimum", node.call("maximum", from_front, 0), length)


def range_length(node: OnnxNode, start: Operand, limit: Operand, delta: Operand) -> Expr:
    """In the host's doubles, as ONNX Runtime has it: a device's division may be a little off."""
    first, last, step = (node.cast(on_host(node, each), FLOAT64) for each in (start, limit, delta))
    steps = node.call("ceil", node.call("divide", node.call("subtract", last, first), step))
    return node.read_size(node.cast(node.call("maximum", steps, 0), INT64))
