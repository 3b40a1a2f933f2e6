from __future__ import annotations

from collections.abc import Hashable
from itertools import repeat

from compiler.common.arrays import Array
from compiler.common.side import Side
from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.ir.origin import Origin, diagnostic_at
from compiler.ir.writer import Names
from compiler.ops.rewrite import AnyBody, GraphRewriter, identity, map_graph_functions, only_calls
from compiler.ops.table import label
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.graph.inline_functions import INLINED
from compiler.passes.placement.constraints import DeviceClasses, PlacementReason
from compiler.passes.placement.reading import runs_on, tensors_read

_NEEDS_OF_THE_HOST: dict[type, str] = {
    g.AssertOp: "only the host can check it",
    g.ReadSize: "only the host can allocate and launch with that size",
}


def _first_unplanned(module: Module) -> g.Binding | None:
    entry = module.functions[module.entry]
    for binding in g.all_bindings(only_calls(entry)) if isinstance(entry, g.GraphFunction) else ():
        if isinstance(binding.value, g.Place) and binding.value.how != "to_vdevice":
            return binding
        for tensor, device in tensors_read(binding):
            (own,) = g.devices_of(tensor.type)
            if own != device and not isinstance(tensor, g.Constant | g.Number) and (own or _computes(binding)):
                return binding
    return None


def _computes(binding: g.Binding) -> bool:
    return not isinstance(binding.value, g.HostStep)


DEVICES_PLANNED = Invariant(
    "every operator's tensors are on its device",
    _first_unplanned,
    "Nothing has settled which device this line runs on, or brought its tensors there.",
    "given every tensor a device, and put a copy wherever one is read on the other.",
)


@compiler_pass("PlanDevices", requires=[INLINED], ensures=[DEVICES_PLANNED])
def plan_devices(module: Module, context: Context) -> Module:
    """Give every tensor a device, and copy it where another device reads it.

    An operator runs where its tensors are, and all of them have to be in the same memory. So one annotation spreads
    through the graph, forwards and backwards, until it meets a copy. What no annotation reaches goes to the target. A
    value that nobody placed and that both sides need is copied, and so is the condition of an `if`, since only the host
    can choose what to launch. A size that a kernel finds is copied too, since only the host can allocate. Two
    annotations that meet with no copy between them are an error.

    A graph that is wholly on the target needs no annotations, and does not change.
    """
    entry = module.functions[module.entry]
    if not isinstance(entry, g.GraphFunction):
        return module
    flat = only_calls(entry)
    planner = _Planner(flat, DeviceClasses(flat, module, context.language), module, context)
    planned = planner.run(flat)
    if not planner.is_mixed and not _mentions_devices(module):
        return module
    module = module.replace(constants=planner.constants)
    return map_graph_functions(module, lambda function: planned if function is entry else _Unplacer().run(function))


def _because(reason: PlacementReason | None) -> str:
    return reason.describe() if reason else "the target, as nothing places it"


def _mentions_devices(module: Module) -> bool:
    params = (param for function in g.graph_functions(module) for param in function.params)
    return any(any(g.devices_of(param.type)) for param in params) or any(
        isinstance(each.value, g.Place) or any(g.devices_of(each.var.type)) for each in g.module_bindings(module)
    )


class _Unplacer(GraphRewriter):
    """A group runs wherever its call does, so devices inside it would say nothing."""

    def devices(self, var: g.GraphVar) -> list[Side | None]:
        return [None] * len(g.leaf_types(var.type))

    def run(self, function: g.GraphFunction) -> g.GraphFunction:
        params = tuple(map(self.renew, function.params))
        return self.body(function).replace(params=params, unannotated=frozenset())

    def renew(self, var: g.GraphVar) -> g.GraphVar:
        self.replacements[var] = new = var.replace(type=g.placed(var.type, iter(self.devices(var))))
        return new

    def visit(self, binding: g.Binding) -> None:
        self.bind(binding, self.value(binding.value))

    def bind(self, binding: g.Binding, value: g.GraphCall | g.Operand) -> None:
        var = self.renew(binding.var)
        value = value.replace(result=var.type) if isinstance(value, g.CallLoops) else value
        self.bindings.append(binding.replace(var=var, value=value))


class _Planner(_Unplacer):
    def __init__(self, function: g.GraphFunction, classes: DeviceClasses, module: Module, context: Context) -> None:
        super().__init__()
        self.classes, self.context = classes, context
        self.target, self.place = context.target.kind, context.language.place
        self.is_mixed = False
        self.constants: dict[str, Array] = dict(module.constants)
        self._names = Names([*self.constants, *(param.name for param in function.params)])
        self._homes: dict[tuple[str, Side | None], str] = {}  # each constant's name on each device
        self._copies: dict[Hashable, g.Operand] = {}
        self._wanted: dict[g.Body, list[Side | None]] = {}  # the devices of each branch's results
        self._reasons: dict[Hashable, PlacementReason | None] = {}  # for the device of each new tensor

    def renew(self, var: g.GraphVar) -> g.GraphVar:
        new = super().renew(var)
        self._reasons.update(zip(map(identity, g.leaves(new)), map(self.classes.reason, g.leaves(var)), strict=True))
        return new

    def devices(self, var: g.GraphVar) -> list[Side | None]:
        chosen: list[Side | None] = [self.classes.device(leaf) or self.target for leaf in g.leaves(var)]
        if self.target is Side.HOST:
            if Side.DEVICE in chosen and not self.is_mixed:
                self.is_mixed = True
                wish = f"The program asks for {self.place(Side.DEVICE)} here"
                message = f"{wish}, but the target is `llvm`, so all of it runs on the CPU."
                fields = {"severity": "note", "fix_options": {"target": "opencl"}}
                self.context.note(
                    diagnostic_at(var.origin, "device-ignored", message, "Use `--target opencl`.", (), **fields)
                )
            return [None] * len(chosen)
        self.is_mixed |= Side.HOST in chosen
        return chosen

    def visit(self, binding: g.Binding) -> None:
        call, origin = binding.value, binding.origin
        assert isinstance(call, g.GraphCall)
        devices = self.devices(binding.var)
        here = runs_on(binding.replace(var=binding.var.replace(type=g.placed(binding.var.type, iter(devices)))))
        if isinstance(call, g.Place):
            source = self.operand(call.args[0])
            name = binding.var.name if call.how == "to_vdevice" and isinstance(source.type, g.TensorType) else None
            is_constant = isinstance(source, g.Constant)  # it will be stored wherever it is read
            if name and not is_constant and g.devices_of(source.type) == [call.device]:
                text = f"`{name}` needs no copy: {label(source)} is on {self.place(call.device)} already."
                self.context.remark(text, origin, declined=True)
            self.replacements[binding.var] = (
                source if is_constant else self._moved(source, call.device, origin, "this line wants it there", name)
            )
        elif isinstance(call, g.IfElse):
            condition = self._moved(self.operand(call.condition), here, origin, "only the host can choose a branch")
            self._wanted |= dict.fromkeys(call.branches, devices)
            then, otherwise = map(self.body, call.branches)
            self.bind(binding, call.replace(condition=condition, then=then, otherwise=otherwise))
        elif isinstance(call, g.WhileLoop):
            self.bind(binding, self._loop(call, devices))
        else:
            need = _NEEDS_OF_THE_HOST.get(type(call), "the host computes with it")
            if _computes(binding):
                why = _because(next(map(self.classes.reason, g.leaves(binding.var)), None))
                need = f"`{binding.var.name}` is computed there ({why})"
                if here is Side.HOST:
                    text = f"`{binding.var.name}` gets no kernel, and is computed on the CPU: {why}."
                    self.context.remark(text, origin, declined=True)
            args = tuple(self._moved(self.operand(arg), here, origin, need) for arg in call.args)
            self.bind(binding, call.replace(args=args))

    def _loop(self, loop: g.WhileLoop, devices: list[Side | None]) -> g.WhileLoop:
        first = zip(g.leaves(self.operand(loop.initial)), devices, strict=True)
        initial = tuple(self._moved(leaf, device, loop.origin, "the loop keeps it there") for leaf, device in first)
        self.replacements[loop.state] = state = loop.state.replace(type=g.placed(loop.state.type, iter(devices)))
        self._wanted[loop.body] = devices
        return loop.replace(initial=g.Tuple(initial, origin=loop.origin), state=state, body=self.body(loop.body))

    def body(self, body: AnyBody) -> AnyBody:
        made_before = dict(self._copies)  # a copy that one branch makes is of no use outside it
        planned = super().body(body)
        self._copies = made_before
        return planned

    def result(self, body: g.Body) -> g.Operand:
        result, origin = self.operand(body.result), body.return_origin
        if body not in self._wanted:
            return g.map_leaves(result, lambda leaf: self._at_home(leaf, self.target))
        wanted = iter(self._wanted[body])
        return g.map_leaves(result, lambda leaf: self._delivered(leaf, next(wanted), origin))

    def _delivered(self, leaf: g.Operand, device: Side | None, origin: Origin) -> g.Operand:
        """A constant has no device of its own, so a branch that gives one needs an operator to say where."""
        moved = self._moved(leaf, device, origin, "its `if` or its loop keeps the result there")
        if device is not Side.HOST or not isinstance(moved, g.Constant | g.Number):
            return moved
        var = g.GraphVar(g.name_of(leaf), g.placed(moved.type, repeat(device)), origin=origin)
        return self.emit(var, g.CallOperator("reshape", (moved,), {"shape": moved.type.shape}, origin=origin))

    def _moved(
        self, operand: g.Operand, device: Side | None, origin: Origin, need: str, name: str | None = None
    ) -> g.Operand:
        """`need` says why it has to be on that device. A copy that the program asks for has a `name`."""

        def moved(leaf: g.Operand) -> g.Operand:
            if self.target is Side.HOST or device is None or not isinstance(leaf.type, g.TensorType):
                return leaf
            if isinstance(leaf, g.Constant | g.Number) or leaf.type.device == device:
                return self._at_home(leaf, device)
            if identity(leaf) not in self._copies:
                self.is_mixed = True
                var = g.GraphVar(
                    name or f"{g.name_of(leaf)}_{device.word}", g.placed(leaf.type, repeat(device)), origin=origin
                )
                self._copies[identity(leaf)] = self.emit(var, g.Place("to_vdevice", (leaf,), device, origin=origin))
                self._reasons[var] = PlacementReason(device, origin, label(var))
                if not name:
                    why = _because(self._reasons.get(identity(leaf)))
                    home = f"{self.place(leaf.type.device or self.target)} ({why})"
                    text = f"{label(leaf)} has to be copied to {self.place(device)}: it is on {home}, but {need}."
                    self.context.remark(text, origin, declined=True)
            return self._copies[identity(leaf)]

        return g.map_leaves(operand, moved)

    def _at_home(self, operand: g.Operand, device: Side) -> g.Operand:
        """A constant that both sides read is stored twice, which costs no copy when the program runs."""
        if not isinstance(operand, g.Constant) or self.target is Side.HOST:
            return operand
        name, other = operand.name, Side.HOST if device is Side.DEVICE else Side.DEVICE
        if (name, device) not in self._homes:
            twin = self._names.fresh(f"{name}_{device.word}") if (name, other) in self._homes else name
            self._homes[name, device], self.constants[twin] = twin, self.constants[name]
        return operand.replace(name=self._homes[name, device])
