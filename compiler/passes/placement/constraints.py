"""Decides each tensor's device, by unification.

The tensors that one operator reads and writes have to be on one device, so each operator joins them into a class.
What the program says outright is carried forward first, and only that can conflict. The other joins are then made from
the last operator to the first, and one that would merge two devices is left out: a copy will stand there.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.ir.origin import Origin, fault
from compiler.ops.rewrite import identity
from compiler.ops.table import as_written, label
from compiler.targets.device_language import DeviceLanguage


class PlacementReason(NamedTuple):
    """A line that puts a tensor on a device."""

    device: Side
    origin: Origin
    subject: str

    def describe(self) -> str:
        who = f"line {self.origin.spans[0].line}" if self.origin.spans else "the program"
        return f"{who} puts {self.subject} there" if self.subject else "only the host reads it"


class DeviceClasses:
    """For a function of calls alone."""

    def __init__(self, function: g.GraphFunction, module: Module, language: DeviceLanguage) -> None:
        self._module, self._place = module, language.place
        self._parents: dict[Hashable, Hashable] = {}
        self._reasons: dict[Hashable, PlacementReason] = {}  # by the root of each class
        self._open_joins: list[tuple[Hashable, Hashable]] = []
        self._wanted_by_host: list[Hashable] = []
        self._loose: set[Hashable] = set()  # results that are copied, without complaint, for a reader elsewhere
        for param in function.params:
            self._annotated(param)
        for binding in g.all_bindings(function):
            self._constrain(binding)
        for first, second in reversed(self._open_joins):
            self._join_if_possible(first, second)
        joined = {key for pair in self._open_joins for key in pair}
        for key in self._wanted_by_host:
            if key in function.params and key not in joined:
                self._reasons.setdefault(self._root(key), PlacementReason(Side.HOST, function.origin, ""))

    def reason(self, tensor: g.Operand) -> PlacementReason | None:
        """What decides the device of its whole class. None if nothing does."""
        return self._reasons.get(self._root(identity(tensor)))

    def device(self, tensor: g.Operand) -> Side | None:
        return reason.device if (reason := self.reason(tensor)) else None

    def _conflict(
        self, origin: Origin, message: str, tensor: g.Operand, to: Side, why: list[PlacementReason]
    ) -> DiagnosticError:
        fix = f'Copy it: `R.to_vdevice({as_written(tensor)}, "{to}")` in Relax, or `device_copy` in Relay.'
        related = [(reason.origin, f"This puts {reason.subject} on {self._place(reason.device)}.") for reason in why]
        return fault(origin, "device-conflict", message, fix, related)

    def _constrain(self, binding: g.Binding) -> None:
        call, results = binding.value, _tensors(binding.var)
        assert isinstance(call, g.GraphCall)
        self._annotated(binding.var)
        match call:
            case g.Place(how, (source,), device):
                for leaf in _tensors(source) if how != "to_vdevice" else ():
                    self._fix(leaf, PlacementReason(device, call.origin, label(leaf)))
                self._loose.update(map(identity, results) if how == "on_device" else ())
            case g.IfElse(condition, then, otherwise):
                self._wanted_by_host += map(identity, _tensors(condition))
                for result, *sides in zip(results, g.leaves(then.result), g.leaves(otherwise.result), strict=True):
                    self._together([result], [leaf for side in sides for leaf in _tensors(side)], binding)
            case g.WhileLoop(initial, state, body):
                for result, inside, *sides in zip(results, *map(g.leaves, (state, initial, body.result)), strict=True):
                    self._together([result, inside], [leaf for side in sides for leaf in _tensors(side)], binding)
            case g.AssertOp(args) | g.ReadSize(args) | g.CallHost(args=args):
                self._wanted_by_host += (identity(leaf) for arg in args for leaf in _tensors(arg))
            case g.CallLoops(name, args) if own := _own_device(self._module, name):
                for leaf in results:
                    self._fix(leaf, PlacementReason(own, self._module.functions[name].origin, f"`{name}`"))
                    self._loose.add(identity(leaf))
                if own is Side.HOST:
                    self._wanted_by_host += (identity(leaf) for arg in args for leaf in _tensors(arg))
            case _:
                for param in (
                    g.graph_function(self._module, call.function).params if isinstance(call, g.CallGraph) else ()
                ):
                    for device in filter(None, g.devices_of(param.type)):
                        self._fix(results[0], PlacementReason(device, param.origin, label(param)))
                self._together(results, [leaf for arg in call.args for leaf in _tensors(arg)], binding)

    def _annotated(self, var: g.GraphVar) -> None:
        for leaf in _tensors(var):
            for device in filter(None, g.devices_of(leaf.type)):
                self._fix(leaf, PlacementReason(device, var.origin, label(leaf)))

    def _fix(self, tensor: g.Operand, reason: PlacementReason) -> None:
        key = identity(tensor)
        known = self._reasons.setdefault(self._root(key), reason)
        if known.device != reason.device and key not in self._loose:
            wanted, actual = self._place(reason.device), self._place(known.device)
            message = (
                f"This line wants {label(tensor)} on {wanted}, but it is on {actual}. "
                "An annotation says where a tensor is, and does not move it."
            )
            raise self._conflict(reason.origin, message, tensor, reason.device, [known])

    def _together(self, results: Sequence[g.Operand], operands: Sequence[g.Operand], binding: g.Binding) -> None:
        firm = [each for each in operands if identity(each) not in self._loose]
        fixed = [
            (each, reason) for each in (*results, *firm) if (reason := self._reasons.get(self._root(identity(each))))
        ]
        for tensor, reason in fixed[1:]:
            first, wanted = fixed[0]
            if reason.device != wanted.device:
                here, there = self._place(wanted.device), self._place(reason.device)
                message = (
                    f"{label(first)} is on {here} and {label(tensor)} is on {there}, "
                    "but this line needs them in one memory. Neither side can follow the other's pointers."
                )
                raise self._conflict(binding.origin, message, tensor, wanted.device, [wanted, reason])
        for result in results:
            for other in (*results[:1], *(tensor for tensor, _ in fixed)):
                self._join_if_possible(identity(result), identity(other))
            self._open_joins += [(identity(result), identity(each)) for each in firm]

    def _join_if_possible(self, first: Hashable, second: Hashable) -> None:
        first, second = self._root(first), self._root(second)
        ours, theirs = self._reasons.get(first), self._reasons.get(second)
        if first != second and not (ours and theirs):
            self._parents[second if ours else first] = first if ours else second

    def _root(self, key: Hashable) -> Hashable:
        while key in self._parents:
            parent = self._parents[key]
            grandparent = self._parents[key] = self._parents.get(parent, parent)
            key = grandparent
        return key


def _tensors(operand: g.Operand) -> list[g.Operand]:
    """Constants are left out: each lives wherever it is read."""
    leaves = (leaf for leaf in g.leaves(operand) if isinstance(leaf, g.GraphVar | g.Item))
    return [leaf for leaf in leaves if isinstance(leaf.type, g.TensorType)]


def _own_device(module: Module, name: str) -> Side | None:
    function = module.loop_function(name)
    return function.memory if function.target or function.is_host else None
