from __future__ import annotations

from compiler.analysis.facts import Facts
from compiler.analysis.rewrite import rule
from compiler.ir import build
from compiler.ir.expr import Broadcast, Call, Div, Expr, FloatConst, FloorDiv, FloorMod, Mod, Negate
from compiler.ir.module import Module
from compiler.ir.visit import walk
from compiler.passes.base import Context, Invariant, compiler_pass, first_in_loop_functions

_LARGEST_REPEATED = 48  # nodes. Without a limit, powers of powers would grow without end

ONLY_C_FUNCTIONS = Invariant(
    "every function called is one of C's",
    first_in_loop_functions(Call, lambda call: call.name in ("sigmoid", "rsqrt", "exp10")),
    "C's math library has no such function.",
    "spelled it out in terms of those that it has",
)


@compiler_pass("LowerIntrin", ensures=[ONLY_C_FUNCTIONS])
def lower_intrin(module: Module, context: Context) -> Module:
    """Use the operations that machines have.

    `//` rounds down, but hardware division rounds toward zero: `-7 // 2` is -4, and in C it is -3. Where neither
    operand can be negative the two agree, and the cheap one is used. The others stay, and get a correction in the
    generated code. Functions that C lacks, such as `sigmoid`, are written out.
    """
    return context.rewrite(module, [divide_as_hardware_does, spell_out_function, multiply_out_power])


@rule(FloorDiv, FloorMod)
def divide_as_hardware_does(node: FloorDiv | FloorMod, facts: Facts) -> Expr | None:
    """Rounding down is rounding toward zero when neither operand is negative."""
    if node.dtype.kind == "uint" or all(facts.is_nonnegative(facts.value(side)) for side in (node.left, node.right)):
        return build.binary(Div if isinstance(node, FloorDiv) else Mod, node.left, node.right, node.origin)
    return None


@rule(Call)
def spell_out_function(node: Call, facts: Facts) -> Expr | None:
    """sigmoid(x) is 1 / (1 + exp(-x)), rsqrt(x) is 1 / sqrt(x), and exp10(x) is pow(10, x)."""
    match node:
        case Call("sigmoid", (x,)):
            return build.binary(Div, 1, build.add(1, build.call("exp", Negate(x, dtype=x.dtype, origin=node.origin))))
        case Call("rsqrt", (x,)):
            return build.binary(Div, 1, build.call("sqrt", x))
        case Call("exp10", (x,)):
            return build.call("pow", build.const(10, x.dtype, node.origin), x)
    return None


@rule(Call)
def multiply_out_power(node: Call, facts: Facts) -> Expr | None:
    """pow(x, 2) is x * x, and pow(x, 3) is x * x * x. A library would go through a logarithm."""
    match node:
        case Call("pow", (x, FloatConst(2 | 3 as power) | Broadcast(FloatConst(2 | 3 as power)))) if x.dtype.bits >= 32:
            if sum(1 for _ in walk(x)) <= _LARGEST_REPEATED:
                return build.mul(build.mul(x, x), x) if power == 3 else build.mul(x, x)
    return None
