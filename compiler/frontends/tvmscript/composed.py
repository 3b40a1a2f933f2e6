"""Built-in functions of TVM that the IR has no node for. The reader spells them out in those that it has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from compiler.frontends.tvmscript.operands import apply_binary, as_expr, as_integer, meet
from compiler.frontends.tvmscript.scope import Value
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import INT32, INT64, MAX_LANES, DType, find_dtype
from compiler.ir.expr import Expr
from compiler.ir.origin import Origin, fault, unsupported


def _lanes_of(vectors: Sequence[Value], origin: Origin) -> list[Expr]:
    parts = [as_expr(vector, origin) for vector in vectors]
    if len({part.dtype.scalar for part in parts}) > 1:
        raise fault(origin, "dtype-mismatch", "These vectors have different element types.", "Cast them to one.")
    return [
        e.Lane(part, lane, dtype=part.dtype.scalar, origin=origin) if part.dtype.lanes > 1 else part
        for part in parts
        for lane in range(part.dtype.lanes)
    ]


def _vector_of(lanes: Sequence[Expr], origin: Origin) -> Expr:
    """Each lane selects its own value by its number."""
    if not 1 <= len(lanes) <= MAX_LANES:
        raise unsupported(origin, "this number of lanes", f"Make a vector of 1 to {MAX_LANES}.")
    numbers, vector = build.ramp(build.index(0, origin), 1, len(lanes)), lanes[-1]
    for number in reversed(range(len(lanes) - 1)):
        vector = build.select(build.equal(numbers, number), lanes[number], vector)
    return vector


def _shuffle(origin: Origin, vectors: Value, indices: Value) -> Expr:
    if not isinstance(vectors, tuple) or not isinstance(indices, tuple):
        raise fault(origin, "syntax", "`T.Shuffle` takes two lists.", "Write `T.Shuffle([a, b], [0, 4, 1, 5])`.")
    lanes, picked = _lanes_of(vectors, origin), []
    for index in indices:
        number = build.int_value(as_integer(index, origin, "A lane's number"))
        if number is None:
            raise unsupported(origin, "a lane's number that is no constant", "Index a local buffer instead.")
        if not 0 <= number < len(lanes):
            message = f"These vectors have {len(lanes)} lanes in all, so there is no lane {number}."
            raise fault(origin, "out-of-bounds", message, "Count the lanes from 0.")
        picked.append(lanes[number])
    return _vector_of(picked, origin)


def _half(upper: bool, origin: Origin, dtype: Value, vec: Value) -> Expr:
    lanes = _lanes_of([vec], origin)
    return _vector_of(lanes[len(lanes) // 2 :] if upper else lanes[: len(lanes) // 2], origin)


def _combine(origin: Origin, dtype: Value, vec1: Value, vec2: Value) -> Expr:
    return _vector_of(_lanes_of([vec1, vec2], origin), origin)


def regroup_bits(value: Expr, dtype: DType, origin: Origin) -> Expr:
    """The same bits in lanes of another width. The first lane is the lowest, as on every device that we run on."""
    source, target = (find_dtype(f"uint{each.bits}") for each in (value.dtype, dtype))
    assert source and target
    lanes = [_as_type(lane, source) for lane in _lanes_of([value], origin)]
    if source.bits > target.bits:
        shifts = range(0, source.bits, target.bits)
        parts = [build.cast(build.binary(e.ShiftRight, lane, shift), target) for lane in lanes for shift in shifts]
    else:
        shifted = [
            build.binary(e.ShiftLeft, build.cast(lane, target), number * source.bits % target.bits)
            for number, lane in enumerate(lanes)
        ]
        each = target.bits // source.bits
        parts = [reduce(partial(build.binary, e.BitOr), shifted[n : n + each]) for n in range(0, len(lanes), each)]
    return _vector_of([_as_type(part, dtype.scalar) for part in parts], origin)


def _as_type(value: Expr, dtype: DType) -> Expr:
    return value if value.dtype is dtype else e.Reinterpret(value, dtype=dtype, origin=value.origin)


def _multiply_add(origin: Origin, x: Value, y: Value, z: Value) -> Expr:
    x, y, z = meet([x, y, z], origin)
    return apply_binary(e.Add, apply_binary(e.Mul, x, y, origin), z, origin)


def _fixed_point_multiply(origin: Origin, x: Value, y: Value, q: Value, s: Value) -> Expr:
    """`x * y * 2**s`, where `y` has `q` bits of fraction. Halves round up."""
    parts = meet([as_integer(part, origin, "A fixed-point operand", vector=True) for part in (x, y, q, s)], origin)
    lanes = parts[0].dtype.lanes
    x, y, q, s = (build.cast(part, INT64.with_lanes(lanes)) for part in parts)
    product = build.mul(build.binary(e.ShiftLeft, x, build.maximum(s, 0)), y)
    dropped = build.sub(q, build.minimum(s, 0))
    rounded = build.add(product, build.binary(e.ShiftLeft, 1, build.sub(dropped, 1)))
    return build.cast(build.binary(e.ShiftRight, rounded, dropped), INT32.with_lanes(lanes)).replace(origin=origin)


COMPOSED: dict[str, Callable[..., Expr]] = {
    "T.Shuffle": _shuffle,
    "T.vectorlow": partial(_half, False),
    "T.vectorhigh": partial(_half, True),
    "T.vectorcombine": _combine,
    "T.fma": _multiply_add,
    "T.q_multiply_shift": _fixed_point_multiply,
}
