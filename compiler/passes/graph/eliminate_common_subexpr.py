from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from typing import Any

from compiler.common.diagnostic import DiagnosticError
from compiler.ir import graph as g
from compiler.ir.expr import Expr, FloatConst
from compiler.ir.module import Module
from compiler.ir.origin import Origin, join_origins
from compiler.ir.printer.expressions import show
from compiler.ops.rewrite import (
    AnyBody,
    GraphRewriter,
    has_effect,
    identity,
    map_bodies,
    map_open_functions,
    only_calls,
    resolved_calls,
)
from compiler.passes.base import Context, compiler_pass
from compiler.passes.placement.constraints import DeviceClasses


@compiler_pass("EliminateCommonSubexpr")
def eliminate_common_subexpr(module: Module, context: Context) -> Module:
    """Compute a repeated value only once.

    Tensors never change, so the same operator with the same operands and attributes gives the same result, and the
    second line can use the first one's. That may make the lines that read the two equal in turn, which one walk from
    the top finds too. Repeats are seldom typed by hand: they come from inlining, and from exported models.

    A value from one branch is not there in the other or after the `if`. Nothing is shared across a check, or between
    two devices, where it would need a copy.
    """

    def eliminate(function: g.GraphFunction) -> g.GraphFunction:
        try:
            devices = DeviceClasses(only_calls(function), module, context.language)
        except DiagnosticError:  # the annotations conflict, which is for PlanDevices to explain
            return function
        return _Sharer(function, devices, module, context).run()

    return map_open_functions(module, eliminate)


class _Sharer(GraphRewriter):
    def __init__(self, function: g.GraphFunction, devices: DeviceClasses, module: Module, context: Context) -> None:
        super().__init__()
        self.function, self.devices, self.module, self.context = function, devices, module, context
        self.calls, _ = resolved_calls(function)
        hints = (call for call in self.calls.values() if isinstance(call, g.Place) and call.how != "to_vdevice")
        self.hinted = {var for hint in hints for var in g.variables_read(hint)}
        self.available: ChainMap[Hashable, g.GraphVar] = ChainMap()
        self.repeats: dict[g.GraphVar, list[Origin]] = {}

    def run(self) -> g.GraphFunction:
        shared = self.body(self.function)
        return map_bodies(shared, lambda body: map(self._credited, body.bindings)) if self.repeats else self.function

    def body(self, body: AnyBody) -> AnyBody:
        around, self.available = self.available, self.available.new_child()
        result = super().body(body)
        self.available = around
        return result

    def visit(self, binding: g.Binding) -> None:
        var, call = binding.var, self.calls.get(binding.var)
        if has_effect(binding.value, self.module):
            self.keep(binding)
            self.available = ChainMap()
        elif (
            not isinstance(call, g.CallOperator | g.CallLoops | g.CallGraph)
            or var in self.hinted
            or (first := self.available.setdefault(self._key(var, call), var)) is var
        ):
            self.keep(binding)
        else:
            self.context.remark(f"`{var.name}` repeats `{first.name}`, which now serves for both.")
            self.replacements[var] = first
            self.repeats.setdefault(first, []).append(binding.origin)

    def _key(self, var: g.GraphVar, call: g.CallOperator | g.CallLoops | g.CallGraph) -> Hashable:
        what: Hashable
        if isinstance(call, g.CallOperator):
            what = "operator", call.operator, _spelling(tuple(call.attributes.values()))
        else:  # a loop function learns some of its sizes from its result
            what = call.function, _spelling((g.sizes_in(var.type), getattr(call, "sizes", ())))
        where = (*g.devices_of(var.type), *map(self.devices.device, g.leaves(var)))
        return what, where, _spelling(tuple(map(self.operand, call.args)))

    def _credited(self, binding: g.Binding) -> g.Binding:
        """The line that stays stands for the source lines of its repeats too."""
        if binding.var not in self.repeats:
            return binding
        origin = join_origins([binding.origin, *self.repeats[binding.var]])
        return binding.replace(value=binding.value.replace(origin=origin), origin=origin)


def _spelling(value: Any) -> Hashable:
    """Equal for operands or attributes that are written alike. It tells 0.0 from -0.0, and 1 from 1.0."""
    match value:
        case tuple(parts) | g.Tuple(parts):
            return tuple(map(_spelling, parts))
        case g.Number(number) | g.Scalar(number):
            return type(value).__name__, _spelling(number)
        case g.GraphVar() | g.Item() | g.Constant():
            return identity(value)
        case FloatConst():
            return value.dtype, repr(value.value)
        case Expr():
            return value.dtype, show(value), *g.variables_in([value])
    return repr(value)
