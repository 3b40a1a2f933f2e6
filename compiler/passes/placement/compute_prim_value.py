from __future__ import annotations

from compiler.ir import graph as g
from compiler.ir.expr import FloatConst, IntConst, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.stmt import Return
from compiler.ir.visit import substitute
from compiler.ops.rewrite import GraphRewriter, NewFunctions, map_graph_functions, operands_in
from compiler.passes.base import Context, compiler_pass


@compiler_pass("ComputePrimValue")
def compute_prim_value(module: Module, context: Context) -> Module:
    """Give each formula of sizes a small function that computes it on the host.

    `n % 4 == 0` is no tensor, and no kernel should compute it: the host needs the answer, to know what to launch. Each
    such formula becomes a loop function with no loops, marked `is_host_func`. The mark is what keeps it off the device.
    ApplyDefaultSchedule will leave it alone, and BindTarget will bind it to the host.
    """
    new = NewFunctions(module)

    def outlined(function: g.GraphFunction) -> g.GraphFunction:
        if function.is_group or not any(map(_is_formula, operands_in(function))):
            return function
        return _Outliner(new).body(function)

    return new.added_to(map_graph_functions(module, outlined))


def _is_formula(operand: g.Operand) -> bool:
    return isinstance(operand, g.Scalar) and not isinstance(operand.value, Var | IntConst | FloatConst)


class _Outliner(GraphRewriter):
    def __init__(self, new: NewFunctions) -> None:
        super().__init__()
        self.new = new

    def operand(self, operand: g.Operand) -> g.Operand:
        if not isinstance(operand, g.Scalar) or not _is_formula(operand):
            return super().operand(operand)
        formula, origin = operand.value, operand.origin
        own = {size: size.replace() for size in g.variables_in([formula])}
        body = (Return(substitute(formula, own), origin=origin),)
        function = LoopFunction(
            "compute_symbolic_expr", tuple(own.values()), body, is_host=True, returns=formula.dtype, origin=origin
        )
        call = g.CallHost(self.new.add(function), tuple(g.Scalar(size, origin=origin) for size in own), origin=origin)
        name = "condition" if formula.dtype.is_bool else "size"
        return self.emit(g.GraphVar(name, operand.type, origin=origin), call)
