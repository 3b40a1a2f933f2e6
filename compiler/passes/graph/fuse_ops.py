from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from compiler.ir import graph as g
from compiler.ir.expr import Var
from compiler.ir.module import Module
from compiler.ops.operator import Fusion
from compiler.ops.rewrite import (
    NewFunctions,
    map_bodies,
    map_graph_functions,
    only_calls,
)
from compiler.ops.sizes import same_shape
from compiler.ops.table import OPERATORS
from compiler.passes.base import Context, compiler_pass
from compiler.passes.graph.fusion_kind import fusion_kind, why_opaque
from compiler.passes.graph.outline import outline
from compiler.passes.graph.storage import is_view

MAX_CALLS = 16  # in one group: the expression that they become may grow faster than their number

_COMPUTATIONS = (g.CallOperator, g.CallLoops, g.CallGraph)


@compiler_pass("FuseOps")
def fuse_ops(module: Module, context: Context) -> Module:
    """Gather calls into groups that will each run as one kernel.

    Alone, the `add` and the `relu` after a matmul each cost a launch and a trip through memory, for one operation on
    each element. In the matmul's kernel they are nearly free. Going from the last call to the first, a call joins the
    group of those that read its result, if nobody else needs that result and their loops suit each other: elementwise
    calls and transposes mix freely, and may feed a plain reduction; a matmul, a convolution or a reduction takes on
    the elementwise calls that follow it, and a group holds only one of these.

    Each group becomes a function marked `Primitive`. The loops themselves are merged by FuseTIR.
    """
    new = NewFunctions(module)
    kind_of_loops = cache(lambda name: fusion_kind(module.loop_function(name)))

    def kind_of(binding: g.Binding) -> Fusion:
        call = binding.value
        if isinstance(binding.var.type, g.TensorType) and not is_view(call):
            if isinstance(call, g.CallLoops):
                return kind_of_loops(call.function)
            if isinstance(call, g.CallOperator):
                return OPERATORS[call.operator].fusion
        return Fusion.OPAQUE

    def fuse(function: g.GraphFunction) -> g.GraphFunction:
        if function.is_group:
            return function
        flat, sizes = only_calls(function), g.size_variables(function)

        def grouped(body: g.Body) -> list[g.Binding]:
            return [
                _as_one_binding(group.members[::-1], sizes, new)
                for group in _Grouper(body, kind_of, module, context).groups[::-1]
            ]

        fused = map_bodies(flat, grouped)
        return function if fused is flat else fused

    return new.added_to(map_graph_functions(module, fuse))


@dataclass(eq=False)
class _Group:
    """Only the first member's result, which is computed last, is read outside the group."""

    members: list[g.Binding] = field(default_factory=list)
    in_step: set[g.Binding] = field(default_factory=set)  # members whose every element feeds just one of the result
    core: g.Binding | None = None  # the one member that reduces
    arguments: int = 0


class _Grouper:
    def __init__(self, body: g.Body, kind_of: Callable[[g.Binding], Fusion], module: Module, context: Context) -> None:
        self.max_arguments = context.language.max_buffers
        self.module = module
        self.kinds = {binding: kind_of(binding) for binding in body.bindings}
        self.outputs = set(g.variables_read(body.result))
        self.readers: dict[g.GraphVar, list[g.Binding]] = defaultdict(list)
        self.group_of: dict[g.Binding, _Group] = {}
        self.groups: list[_Group] = []  # last first
        declined = []
        for binding in reversed(body.bindings):
            obstacle = self._obstacle(binding)
            if obstacle:
                declined.append((f"`{binding.var.name}` is written to memory: {obstacle}.", binding.origin))
            self._place(binding, joins=obstacle is None)
        for text, origin in reversed(declined):
            context.remark(text, origin, declined=True)

    def _obstacle(self, binding: g.Binding) -> str | None:
        """Why the call cannot join its readers' group; empty if that goes without saying; None if it can."""
        readers, kind = self.readers[binding.var], self.kinds[binding]
        if not readers or is_view(binding.value) or not isinstance(binding.value, _COMPUTATIONS):
            return ""
        if binding.var in self.outputs:
            return "it is an output too"
        if kind == Fusion.OPAQUE:
            return self._why_opaque(binding)
        for reader in readers:
            if is_view(reader.value):
                return f"`{reader.var.name}` is a view of that memory"
            if not isinstance(reader.value, _COMPUTATIONS):
                return _what_the_host_does(reader)
            if self.kinds[reader] == Fusion.OPAQUE:
                return f"`{reader.var.name}` reads it, and {self._why_opaque(reader)}"
            if self.group_of[reader] is not self.group_of[readers[0]]:
                return f"both `{reader.var.name}` and `{readers[0].var.name}` need it, in different kernels"
            if self.kinds[reader] == Fusion.ANCHOR:
                return f"`{reader.var.name}` may read each element several times, and would compute it as often"
        group = self.group_of[readers[0]]
        if kind >= Fusion.REDUCTION and group.core:
            return f"the kernel that reads it is built around another reduction, `{group.core.var.name}`"
        if kind >= Fusion.REDUCTION and not self._is_in_step(binding):
            return (
                f"it comes from a reduction, and `{group.members[0].var.name}` does not take its elements one for one"
            )
        if len(group.members) == MAX_CALLS:
            return f"the kernel of `{group.members[0].var.name}` is full, with {MAX_CALLS} calls"
        if group.arguments + _argument_count(binding) > self.max_arguments:
            return f"the kernel of `{group.members[0].var.name}` would have more than {self.max_arguments} arguments"
        return None

    def _why_opaque(self, binding: g.Binding) -> str:
        call, name = binding.value, _callee_name(binding)
        if isinstance(call, g.CallGraph):
            return f"`{name}` is a function of its own"
        if not isinstance(binding.var.type, g.TensorType):
            return f"`{name}` does not give one tensor"
        if isinstance(call, g.CallLoops):
            return f"`{name}` {why_opaque(self.module.loop_function(name))}"
        return f"`{name}` is an operator that never fuses"

    def _is_in_step(self, binding: g.Binding) -> bool:
        return all(
            reader in self.group_of[reader].in_step
            and self.kinds[reader] == Fusion.ELEMENTWISE
            and same_shape(g.sizes_in(reader.var.type), g.sizes_in(binding.var.type))
            for reader in self.readers[binding.var]
        )

    def _place(self, binding: g.Binding, *, joins: bool) -> None:
        if not joins:
            self.groups.append(_Group())
        group = self.group_of[binding] = self.group_of[self.readers[binding.var][0]] if joins else self.groups[-1]
        group.members.append(binding)
        group.arguments += _argument_count(binding) - joins
        if not joins or self._is_in_step(binding):
            group.in_step.add(binding)
        if self.kinds[binding] >= Fusion.REDUCTION:
            group.core = binding
        for var in dict.fromkeys(g.variables_read(binding.value)):
            self.readers[var].append(binding)


def _argument_count(binding: g.Binding) -> int:
    return len(binding.value.args) if isinstance(binding.value, g.GraphCall) else 0


def _what_the_host_does(reader: g.Binding) -> str:
    if isinstance(reader.value, g.Place):
        return f"it is copied to another device, as `{reader.var.name}`"
    if isinstance(reader.value, g.ReadSize):
        return f"the host reads it as the size `{reader.value.size.name}`"
    if isinstance(reader.value, g.WhileLoop):
        return f"the loop that gives `{reader.var.name}` reads it, and only the host can repeat a launch"
    if isinstance(reader.value, g.IfElse):
        return f"the `if` that gives `{reader.var.name}` reads it, and only the host can choose a branch"
    return (
        "the host checks it" if isinstance(reader.value, g.AssertOp) else f"the host reads it, for `{reader.var.name}`"
    )


def _callee_name(binding: g.Binding) -> str:
    call = binding.value
    assert isinstance(call, _COMPUTATIONS)
    return OPERATORS[call.operator].short_name if isinstance(call, g.CallOperator) else call.function


def _as_one_binding(members: list[g.Binding], sizes: list[Var], new: NewFunctions) -> g.Binding:
    """Moves a group into a new function, and returns the binding that calls it."""
    if len(members) == 1:
        return members[0]
    names = [_callee_name(member) for member in members]
    name = "_".join(["fused", *names] if len(names) <= 5 else ["fused", *names[:4], "etc"])
    return outline(members, sizes, new, name, is_primitive=True)
