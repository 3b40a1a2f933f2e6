from __future__ import annotations

from compiler.ir.graph import Binding, Body, Constant, GraphCall, Operand, Place, graph_functions, live_bindings
from compiler.ir.module import Module
from compiler.ir.signature import parameters
from compiler.ops.rewrite import has_effect, map_bodies, map_graph_functions, operands_in, reachable
from compiler.passes.base import Context, compiler_pass


@compiler_pass("DeadCodeElimination")
def eliminate_dead_code(module: Module, context: Context) -> Module:
    """Delete whatever the entry function's result does not depend on.

    A graph's operators have no effect other than their results, so one whose result nobody reads can go, and then so
    can the ones that fed only it. One walk from the last line to the first finds them all. Functions that the entry
    never reaches go too, such as those that were just inlined: each would have been more code to compile. A check
    stays, and so does a hint about devices.
    """

    def stays(value: GraphCall | Operand) -> bool:
        return has_effect(value, module) or (isinstance(value, Place) and value.how == "hint_on_device")

    def live(body: Body) -> list[Binding]:
        return live_bindings(body.bindings, body.result, stays)

    module = map_graph_functions(module, lambda function: map_bodies(function, live))
    used = reachable(module, [module.entry])
    module = module.with_functions(function for function in module.functions.values() if function.name in used)
    named = {
        each.name for function in graph_functions(module) for each in operands_in(function) if type(each) is Constant
    }
    named |= {param.name for function in module.loop_functions() if function.results for param in parameters(function)}
    constants = {name: array for name, array in module.constants.items() if name in named}
    return module if len(constants) == len(module.constants) else module.replace(constants=constants)
