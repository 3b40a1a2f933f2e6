"""Expressions, and the loads and stores that reach memory through them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from compiler.analysis.loaded_values import LoadedValues
from compiler.codegen.emulation import conversion_for, in_wide_type
from compiler.codegen.formula import Formula
from compiler.codegen.llvm import arithmetic, packed
from compiler.codegen.llvm.intrinsics import call_intrinsic
from compiler.codegen.llvm.values import Value, constant, in_memory, llvm_type
from compiler.codegen.llvm.writer import LlvmWriter
from compiler.codegen.vector_math import polynomial_for, vectorized_functions
from compiler.ir import build
from compiler.ir import expr as ir
from compiler.ir.dtype import BOOL, HANDLE, INT32, INT64, DType
from compiler.ir.origin import fault
from compiler.ir.stmt import Suite
from compiler.ir.visit import contains, map_children
from compiler.targets.host_abi import MemoryKind


class BufferAddress(NamedTuple):
    """Where a buffer lives. For device memory, `pointer` is a handle that the host can only pass on."""

    pointer: Value
    memory: MemoryKind


class Expressions:
    def __init__(self, out: LlvmWriter, body: Suite) -> None:
        self.out = out
        self.loaded = LoadedValues(body)
        self.vectorized = vectorized_functions(body)  # the functions that are computed as polynomials
        self.variables: dict[ir.Var, Value] = {}
        self.buffers: dict[ir.Buffer, BufferAddress] = {}

    def value(self, expr: ir.Expr) -> Value:
        out = self.out
        if wide := in_wide_type(expr):
            return self.value(wide)
        match expr:
            case ir.Var():
                return self.variables[expr]
            case ir.IntConst(number) | ir.FloatConst(number):
                return constant(number, expr.dtype)
            case ir.And(left, right) if contains(right, ir.Load):
                return self._choose_lazily(left, right, build.const(0, expr.dtype, expr.origin))
            case ir.Or(left, right) if contains(right, ir.Load):
                return self._choose_lazily(left, build.const(1, expr.dtype, expr.origin), right)
            case ir.Binary(left, right):
                return arithmetic.binary(out, type(expr), self.value(left), self.value(right))
            case ir.Load(buffer, (index,)):
                return self._load(buffer, index)
            case ir.Cast(inner) if conversion := conversion_for(expr):
                return self._apply(conversion, self.value(inner), expr.dtype)
            case ir.Cast(inner):
                return arithmetic.cast(out, self.value(inner), expr.dtype)
            case ir.Select(condition, when_true, when_false):
                return self._choose(condition, when_true, when_false)
            case ir.Call(_, (inner,)) if formula := polynomial_for(expr, self.vectorized):
                return self._apply(formula, self.value(inner), expr.dtype)
            case ir.Call(name, arguments):
                return call_intrinsic(out, name, [self.value(argument) for argument in arguments])
            case ir.Not(inner):
                return arithmetic.instruction(out, ir.BitXor, self.value(inner), -1, "not")
            case ir.Negate(inner):
                return arithmetic.negate(out, self.value(inner))
            case ir.Reinterpret(inner):
                return out.define("same_bits", expr.dtype, f"bitcast {self.value(inner)} to {llvm_type(expr.dtype)}")
            case ir.Ramp(base, stride):
                return arithmetic.ramp(out, self.value(base), self.value(stride), expr.dtype.lanes)
            case ir.Broadcast(inner):
                return arithmetic.broadcast(out, self.value(inner), expr.dtype.lanes)
            case ir.Lane(vector, position):
                return arithmetic.lane(out, self.value(vector), position)
            case ir.Pointer(buffer):
                return self.buffers[buffer].pointer
            case ir.ArgumentCount():
                return packed.ARGUMENT_COUNT
            case ir.ArgumentIs():
                return packed.argument_is(out, expr)
            case ir.ArgumentSize():
                return packed.argument_size(out, expr)
        raise AssertionError(f"the host code generator met an unlowered {type(expr).__name__}")

    def wide(self, expr: ir.Expr, name: str = "") -> Value:
        """An integer of any type as an i64, for use as an index or a size."""
        return arithmetic.cast(self.out, self.value(expr), INT64.with_lanes(expr.dtype.lanes), name)

    def read(self, address: Value, dtype: DType, name: str) -> Value:
        stored = in_memory(dtype)
        value = self.out.define(name, stored, f"load {llvm_type(stored)}, {address}{_alignment(dtype)}")
        return arithmetic.cast(self.out, value, dtype)

    def store(self, buffer: ir.Buffer, index: ir.Expr, expr: ir.Expr) -> None:
        value = arithmetic.cast(self.out, self.value(expr), in_memory(expr.dtype))
        addresses = self._addresses(buffer, index)
        for position, address in enumerate(addresses):
            part = value if len(addresses) == 1 else arithmetic.lane(self.out, value, position)
            self.out.emit(f"store {part}, {address}{_alignment(part.dtype)}")

    def _apply(self, formula: Formula, value: Value, dtype: DType) -> Value:
        self.out.comment(formula.summary)
        self.variables[formula.parameter] = Value(formula.parameter.dtype, value.text)
        for var, step in formula.steps:
            self.variables[var] = self.out.name_result(var.name, partial(self.value, step))
        return Value(dtype, self.value(formula.result).text)

    def _load(self, buffer: ir.Buffer, index: ir.Expr) -> Value:
        if isinstance(index, ir.Ramp) and build.int_value(index.stride) == 2 and index.dtype.bits >= 32:
            return self._every_second(buffer, index)
        addresses = self._addresses(buffer, index)
        dtype = buffer.dtype.with_lanes(index.dtype.lanes // len(addresses))
        return arithmetic.from_lanes(self.out, [self.read(each, dtype, f"{buffer.name}.value") for each in addresses])

    def _every_second(self, buffer: ir.Buffer, index: ir.Ramp) -> Value:
        """From two loads. They overlap by one element, so that neither reads past the last that is wanted."""
        lanes = index.dtype.lanes
        low, high = (self._load(buffer, build.ramp(build.add(index.base, n), 1, lanes)) for n in (0, lanes - 1))
        chosen = ", ".join(f"i32 {2 * lane + (2 * lane >= lanes)}" for lane in range(lanes))
        return self.out.define("every_second", low.dtype, f"shufflevector {low}, {high}, <{lanes} x i32> <{chosen}>")

    def _addresses(self, buffer: ir.Buffer, index: ir.Expr) -> list[Value]:
        """One address for a scalar or for adjacent elements, and otherwise one for each lane."""
        pointer, memory = self.buffers[buffer]
        if memory is MemoryKind.DEVICE:
            raise fault(
                self.out.origin,
                "host-reads-device-memory",
                f"This line runs on the host, but `{buffer.name}` is in the device's memory.",
                "Move the access into a kernel, or compile for `--target llvm`.",
            )
        # A narrow ramp may wrap around within its lanes, and then its elements are not adjacent.
        if isinstance(index, ir.Ramp) and build.int_value(index.stride) == 1 and index.dtype.bits >= 32:
            index = index.base
        offsets = self.wide(index, "index") if self.loaded.feed(index) else self._subscript(index)
        if offsets.number == 0 and index.dtype.lanes == 1:
            return [pointer]
        element = llvm_type(in_memory(buffer.dtype))
        return [
            self.out.define(f"{buffer.name}.at", HANDLE, f"getelementptr {element}, {pointer}, {offset}")
            for offset in (arithmetic.lane(self.out, offsets, position) for position in range(index.dtype.lanes))
        ]

    def _subscript(self, index: ir.Expr) -> Value:
        """Its sums are made in 64 bits, as addresses are, so that LLVM can fold them into its instructions."""
        if isinstance(index, ir.Add | ir.Sub | ir.Mul) and index.dtype is INT32:
            return arithmetic.binary(self.out, type(index), self._subscript(index.left), self._subscript(index.right))
        return self.wide(index, "index")

    def _choose(self, condition: ir.Expr, when_true: ir.Expr, when_false: ir.Expr) -> Value:
        """Only a load can do harm on the side not chosen, since our divisions never trap."""
        if contains((when_true, when_false), ir.Load):
            return self._choose_lazily(condition, when_true, when_false)
        return arithmetic.select(self.out, self.value(condition), self.value(when_true), self.value(when_false))

    def _choose_lazily(self, condition: ir.Expr, when_true: ir.Expr, when_false: ir.Expr) -> Value:
        if isinstance(condition, ir.Broadcast):
            condition = condition.value
        test = self.value(condition)
        if test.dtype is BOOL:
            return self._branch(test, when_true, when_false)
        lanes = [
            self._branch(arithmetic.lane(self.out, test, lane), _one_lane(when_true, lane), _one_lane(when_false, lane))
            for lane in range(test.dtype.lanes)
        ]
        return arithmetic.from_lanes(self.out, lanes)

    def _branch(self, test: Value, when_true: ir.Expr, when_false: ir.Expr) -> Value:
        out = self.out
        true_block, false_block, done = (out.names.fresh(f"choice.{part}") for part in ("true", "false", "done"))
        out.branch(test, true_block, false_block)
        incoming = []
        for block, side in ((true_block, when_true), (false_block, when_false)):
            out.start_block(block)
            value = self.value(side)
            incoming.append(f"[ {value.text}, %{out.block} ]")
            out.jump(done)
        out.start_block(done)
        return out.define("chosen", when_true.dtype, f"phi {llvm_type(when_true.dtype)} {', '.join(incoming)}")


def _alignment(dtype: DType) -> str:
    """A vector may start at any element, which LLVM has to be told."""
    return f", align {dtype.scalar.bytes}" if dtype.lanes > 1 else ""


def _one_lane(vector: ir.Expr, lane: int) -> ir.Expr:
    """An expression for one lane that evaluates no other lane's loads."""
    scalar = vector.dtype.scalar
    match vector:
        case _ if vector.dtype is scalar:
            return vector
        case ir.Broadcast(value):
            return value
        case ir.Ramp(base, stride):
            return build.add(base, build.mul(stride, lane))
        case ir.Var():
            return ir.Lane(vector, lane, dtype=scalar, origin=vector.origin)
    return map_children(vector, lambda operand: _one_lane(operand, lane)).replace(dtype=scalar)
