"""Gives each tensor of a graph function a buffer. Both FuseTIR and AOTLowerMain turn graphs into loop functions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from compiler.common.side import Side
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import INT64
from compiler.ir.expr import Buffer, Expr, Var
from compiler.ir.module import LoopFunction
from compiler.ir.printer.expressions import python_names
from compiler.ir.stmt import Allocate, Suite, View
from compiler.ir.visit import substitute
from compiler.ops.calls import loop_call_sizes
from compiler.ops.rewrite import identity, operands_in
from compiler.ops.table import OPERATORS
from compiler.passes.placement.reading import tensors_read


def is_view(value: g.GraphCall | g.Operand) -> bool:
    return isinstance(value, g.CallOperator) and OPERATORS[value.operator].is_view


def memory_owners(body: g.Body) -> dict[Hashable, Hashable]:
    """For each tensor that the body's calls give, the one whose memory it is in: for a view, another."""
    owners: dict[Hashable, Hashable] = {}
    for binding in body.bindings:
        if isinstance(binding.value, g.CallOperator) and is_view(binding.value):
            if owner := owners.get(identity(binding.value.args[0])):
                owners[binding.var] = owner
        else:
            owners.update({identity(leaf): identity(leaf) for leaf in g.leaves(binding.var)})
    return owners


def borrowed_outputs(body: g.Body) -> set[int]:
    """The positions of the outputs whose memory is an input's, a constant's or an earlier output's."""
    owners, claimed, borrowed = memory_owners(body), set(), set()
    for position, leaf in enumerate(g.leaves(body.result)):
        owner = owners.get(identity(leaf))
        if isinstance(leaf.type, g.TensorType) and (owner is None or owner in claimed):
            borrowed.add(position)
        claimed.add(owner)
    return borrowed


class OpenOutput(NamedTuple):
    """One whose shape depends on data, so that the caller cannot allocate it. See `results/open_shapes.py`."""

    tensor: g.Operand
    room: Buffer
    shape: Buffer


class Storage:
    """For a function of calls alone, whose parameters are no tuples and whose outputs are not borrowed.

    With `spans_devices`, the function's buffers are on a device, except those of tensors that were placed on the host.
    """

    def __init__(self, function: g.GraphFunction, *, spans_devices: bool = False) -> None:
        self._spans_devices = spans_devices
        self._names = python_names()
        self._values: dict[Hashable, Buffer | Var] = {}
        self._memory: dict[Hashable, Buffer] = {}  # the parameter or allocation that each tensor is in
        self._sizes: dict[Var, Var] = {}
        for param in function.params:
            self._names.fresh(param.name)  # inputs are found by name, so they keep theirs
            if isinstance(param.type, g.ScalarType):
                self._values[param] = scalar = Var(param.name, dtype=param.type.dtype, origin=param.origin)
                if isinstance(param.type.value, Var):
                    self._sizes[param.type.value] = scalar
        for param in function.params:
            if isinstance(param.type, g.TensorType):
                self._memory[param] = self._new_buffer(param, param.name)
        self.inputs = [self._values[param] for param in function.params]

        used = {each.name: each for each in operands_in(function) if isinstance(each, g.Constant)}
        for binding in g.all_bindings(function):  # a constant lives where it is read
            for each, device in tensors_read(binding):
                if isinstance(each, g.Constant):
                    used[each.name] = each.replace(type=g.placed(each.type, iter([device])))
        self.constants = [self._new_buffer(each, self._names.fresh(name)) for name, each in used.items()]
        self._memory.update(zip(used, self.constants, strict=True))

        for size in g.size_variables(function):
            self._names.fresh(size.name)
        results, owners = g.leaves(function.result), memory_owners(function)
        found_late = g.sizes_read(function)
        self.outputs: list[Buffer] = []
        self.open_outputs: list[OpenOutput] = []
        for leaf in results:
            if not g.has_any_size(found_late, leaf.type):
                self.outputs.append(self._new_buffer(leaf, self._names.fresh(g.name_of(leaf))))
                self._memory[owners[identity(leaf)]] = self.outputs[-1]
            else:
                self.open_outputs.append(self._open_output(leaf, f"output{len(self.outputs)}"))
                self.outputs.append(self.open_outputs[-1].room)

    def _open_output(self, leaf: g.Operand, hint: str) -> OpenOutput:
        assert isinstance(leaf.type, g.TensorType)
        name, origin = self._names.fresh(hint), leaf.origin
        length = Var(self._names.fresh(f"{name}_room"), dtype=INT64, origin=origin)
        room = Buffer(name, (length,), leaf.type.dtype, on_host=self._is_on_host(leaf.type), origin=origin)
        rank = build.index(len(leaf.type.shape), origin)
        shape = Buffer(self._names.fresh(f"{name}_shape"), (rank,), INT64, on_host=self._spans_devices, origin=origin)
        return OpenOutput(leaf, room, shape)

    def _is_on_host(self, tensor: g.TensorType) -> bool:
        return self._spans_devices and tensor.device is Side.HOST

    def size(self, size: Expr) -> Expr:
        return substitute(size, self._sizes)

    def deliver(self, branch: g.Branch, var: g.GraphVar) -> None:
        """Has a branch compute its results straight into the memory of its `if`."""
        owners = memory_owners(branch)
        for leaf, result in zip(g.leaves(branch.result), g.leaves(var), strict=True):
            self._values[identity(leaf)] = self._values[identity(result)]
            self._memory[owners[identity(leaf)]] = self._memory[identity(result)]

    def share(self, state: g.GraphVar, var: g.GraphVar) -> None:
        """Has a loop keep its state in the memory of its result."""
        for leaf, result in zip(g.leaves(state), g.leaves(var), strict=True):
            self._values[identity(leaf)] = self._values[identity(result)]
            self._memory[identity(leaf)] = self._memory[identity(result)]

    def scalar(self, var: g.GraphVar) -> Var:
        assert isinstance(var.type, g.ScalarType)
        scalar = self._values[var] = Var(var.name, dtype=var.type.dtype, origin=var.origin)
        return scalar

    def declare(self, binding: g.Binding) -> Suite:
        """The statements that find memory for a binding's tensors. An output's is the caller's already."""
        declarations: list[Allocate | View] = []
        for leaf in g.leaves(binding.var):
            key = identity(leaf)
            if isinstance(binding.value, g.CallOperator):
                self._memory[key] = self._memory[identity(binding.value.args[0])]
            if key in self._values:
                continue
            buffer = self._new_buffer(leaf, g.name_of(leaf))
            if key in self._memory:
                declarations.append(View(buffer, self._memory[key], origin=binding.origin))
            else:
                self._memory[key] = buffer
                declarations.append(Allocate(buffer, origin=binding.origin))
        return tuple(declarations)

    def arguments(
        self, results: Sequence[g.Operand], call: g.CallLoops, callee: LoopFunction
    ) -> Mapping[Buffer | Var, Buffer | Expr]:
        """What each of the callee's parameters and symbolic sizes stands for at this call."""
        given = [*map(self.value, (*call.args, *results)), *map(self.size, call.sizes)]
        bound: dict[Buffer | Var, Buffer | Expr] = dict(zip(callee.params, given, strict=True))
        for size, value in loop_call_sizes(call, callee).items():
            bound[size] = self.size(value)
        return {key: build.cast(value, key.dtype) if isinstance(value, Expr) else value for key, value in bound.items()}

    def value(self, operand: g.Operand) -> Buffer | Expr:
        return self.size(operand.value) if isinstance(operand, g.Scalar) else self._values[identity(operand)]

    def _new_buffer(self, operand: g.Operand, name: str) -> Buffer:
        assert isinstance(operand.type, g.TensorType)
        shape = tuple(map(self.size, operand.type.shape))
        buffer = Buffer(name, shape, operand.type.dtype, on_host=self._is_on_host(operand.type), origin=operand.origin)
        self._values[identity(operand)] = buffer
        return buffer
