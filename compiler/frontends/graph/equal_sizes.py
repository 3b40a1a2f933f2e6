"""Which sizes an operator needs to be equal, for formats that leave sizes open without saying which are the same."""

from __future__ import annotations

from collections.abc import Iterator

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Expr
from compiler.ir.sizes import evaluate_size
from compiler.ops.operator import Fusion
from compiler.ops.table import OPERATORS

_Axes = list[tuple[int, int]]  # pairs of an input's position and one of its axes


def shapes_to_agree(call: g.CallOperator) -> list[list[Expr]]:
    """A shape for each input tensor, in which the sizes that must be equal are. Empty if no size is open."""
    leaves = g.leaf_types(g.TupleType(tuple(arg.type for arg in call.args)))
    shapes = [list(leaf.shape) for leaf in leaves if isinstance(leaf, g.TensorType)]
    if not 1 < len(shapes) == len(leaves) or not any(_is_open(size) for shape in shapes for size in shape):
        return []
    for axes in _groups(call, shapes):
        present = [(shapes[position], axis) for position, axis in axes if -axis <= len(shapes[position])]
        for shape, axis in present:
            if _is_open(shape[axis]):
                shape[axis] = min((other[its] for other, its in present), key=_is_open)
    return shapes


def _groups(call: g.CallOperator, shapes: list[list[Expr]]) -> Iterator[_Axes]:
    """Axes count from the end, as they do in broadcasting. A formula that has to broadcast is changed to 1."""
    rank = max(map(len, shapes))

    def broadcast(last: int) -> Iterator[_Axes]:
        for axis in range(-rank, last):
            wide = [at for at, shape in enumerate(shapes) if -axis <= len(shape) and build.int_value(shape[axis]) != 1]
            stretched = [at for at in wide if _comes_to_one(shapes[at][axis])]
            for at in stretched if len(stretched) < len(wide) else ():
                shapes[at][axis] = build.index(1, call.origin)
                wide.remove(at)
            yield [(position, axis) for position in wide]

    if call.operator == "matmul":
        yield [(0, -1), (1, -2 if len(shapes[1]) > 1 else -1)]
        yield from broadcast(-2)
    elif call.operator == "linear":
        yield [(0, -1), (1, -1)]
    elif call.operator in ("concat", "stack"):
        joined = call.attributes["axis"] % rank - rank if call.operator == "concat" else None
        yield from ([(position, axis) for position in range(len(shapes))] for axis in range(-rank, 0) if axis != joined)
    elif is_broadcasting(call.operator):
        yield from broadcast(0)


def is_broadcasting(operator: str) -> bool:
    return OPERATORS[operator].fusion is Fusion.ELEMENTWISE and operator != "nn.prelu"


def _is_open(size: Expr) -> bool:
    return build.int_value(size) is None


def _comes_to_one(size: Expr) -> bool:
    """Such as `min(n, 1)`, which is meant to broadcast. The program checks it, so a few trials are evidence enough."""
    variables = g.variables_in([size])
    trials = ({var: n * 3**place for place, var in enumerate(variables)} for n in (1, 2, 2**20))
    return bool(variables) and all(evaluate_size(size, trial) == 1 for trial in trials)
