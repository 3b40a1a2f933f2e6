"""The only functions that a program can call. Each has the meaning of the C function named beside it."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Intrinsic(NamedTuple):
    arity: int = 1
    operands: Literal["float", "integer", "number"] = "float"
    returns_bool: bool = False  # otherwise it returns its operands' type


_AS_IN_C = (
    "exp exp2 expm1 log log2 log10 log1p sqrt erf erfc floor ceil trunc nearbyint "
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
)

INTRINSICS: dict[str, Intrinsic] = {
    **dict.fromkeys(_AS_IN_C.split(), Intrinsic()),
    **dict.fromkeys(["pow", "atan2", "hypot", "copysign"], Intrinsic(arity=2)),
    **dict.fromkeys(["isnan", "isinf", "isfinite"], Intrinsic(returns_bool=True)),
    "round_away": Intrinsic(),  # round. TVM's own `T.round` has meant both this and `nearbyint`
    "abs": Intrinsic(operands="number"),  # fabs, or for an integer `x < 0 ? -x : x`
    "popcount": Intrinsic(operands="integer"),
    "clz": Intrinsic(operands="integer"),  # leading zero bits; the type's width for 0
    # C has none of these. LowerIntrin spells them out, so no code generator meets them.
    "sigmoid": Intrinsic(),  # 1 / (1 + exp(-x))
    "rsqrt": Intrinsic(),  # 1 / sqrt(x)
    "exp10": Intrinsic(),  # pow(10, x)
}
