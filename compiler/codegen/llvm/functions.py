"""One host function: its control flow, its memory, and its calls and launches.

Every function takes the runtime's table first and returns a status. After a failure it returns at once; the runtime
knows what is still allocated.
"""

from __future__ import annotations

import math

from compiler.analysis.parallel import why_one_thread
from compiler.codegen.llvm import arithmetic, packed
from compiler.codegen.llvm.calls import RESULT, HostProgram, call_instruction, context_in
from compiler.codegen.llvm.expressions import BufferAddress, Expressions
from compiler.codegen.llvm.runtime_calls import NULL, RUNTIME, service_call
from compiler.codegen.llvm.tasks import Captures
from compiler.codegen.llvm.values import Value, constant, in_memory, llvm_type
from compiler.codegen.llvm.writer import LlvmLine, LlvmWriter, c_identifier
from compiler.common.side import Side
from compiler.ir import build, stmt
from compiler.ir import expr as ir
from compiler.ir.dtype import BOOL, FLOAT16, FLOAT32, HANDLE, INT32, INT64
from compiler.ir.module import CallingConvention, LoopFunction
from compiler.ir.origin import fault, unsupported
from compiler.ir.signature import parameters
from compiler.ir.visit import statements
from compiler.libraries.table import routine_of
from compiler.results.bundle import LaunchSite
from compiler.targets.host_abi import BUFFER_SLOT, FAILURE, HOST_ALIGNMENT, SUCCESS, MemoryKind

LARGEST_STACK_BUFFER = 4 * 1024
STACK_BYTES_PER_FUNCTION = 64 * 1024
LONGEST_OPTIMIZED_WITHOUT_LOOPS = 400  # lines; a network's entry has thousands, all checks and launches


def memory_of(buffer: ir.Buffer, function: LoopFunction) -> MemoryKind:
    return MemoryKind.DEVICE if function.memory_of(buffer) is Side.DEVICE else MemoryKind.HOST


class FunctionWriter:
    def __init__(self, function: LoopFunction, program: HostProgram) -> None:
        self.function = function
        self.program = program
        self.out = LlvmWriter(program.globals, function.origin)
        self.expressions = Expressions(self.out, function.body)
        self._failed = self.out.names.fresh("failed")
        self._can_fail = False
        self._stack_bytes = 0
        self._tasks: list[LlvmLine] = []  # the functions that its parallel loops have become
        self._is_task = False

    def write(self) -> list[LlvmLine]:
        out, function = self.out, self.function
        signature = ", ".join(map(str, self._parameters()))
        self._suite(function.body)
        out.emit(f"ret i32 {SUCCESS}")
        if self._can_fail:
            out.start_block(self._failed, "the runtime knows why")
            out.emit(f"ret i32 {FAILURE}")
        body = out.lines()
        return [*self._header(signature, len(body)), *body, LlvmLine("}", function.origin), *self._tasks]

    def _header(self, parameters: str, length: int) -> list[LlvmLine]:
        """Functions stay out of line, so that the assembly has the same ones as this text."""
        function, symbol = self.function, self.program.symbols[self.function.name]
        linkage = "" if function.name == self.program.module.entry else "internal "
        header = f"define {linkage}i32 @{symbol}({parameters}) noinline nounwind"
        if length <= LONGEST_OPTIMIZED_WITHOUT_LOOPS or has_loops(function):
            return [LlvmLine(f"{header} {{", function.origin, "define", defines=symbol)]
        reason = "Long, and each line runs once: optimising this would take far more time than it could save."
        return [LlvmLine(comment=reason), LlvmLine(f"{header} optnone {{", function.origin, "define", defines=symbol)]

    def _parameters(self) -> list[Value]:
        fixed = [RUNTIME]
        if self.function.convention is CallingConvention.PACKED:
            fixed += [packed.ARGUMENTS, packed.ARGUMENT_COUNT]
        last = self.program.last_parameters(self.function)
        for each in (*fixed, *last):
            self.out.names.fresh(each.text.removeprefix("%"))
        parameters = []
        for parameter in self.function.params:
            if isinstance(parameter, ir.Buffer):
                parameters.append(self.out.local(parameter.name, HANDLE))
                self._declare(parameter, parameters[-1])
            else:
                parameters.append(self.out.local(parameter.name, parameter.dtype))
                self.expressions.variables[parameter] = parameters[-1]
        return [*fixed, *parameters, *last]

    def _declare(self, buffer: ir.Buffer, pointer: Value) -> None:
        self.expressions.buffers[buffer] = BufferAddress(pointer, memory_of(buffer, self.function))

    def _suite(self, suite: stmt.Suite) -> None:
        enclosing = self.out.origin
        borrowed = []
        for statement in suite:
            self.out.origin = statement.origin
            if not isinstance(statement, stmt.Allocate):
                self._statement(statement)
            elif not self._allocate_on_stack(statement.buffer):
                self._allocate(statement.buffer)
                borrowed.append(statement)
        for allocation in reversed(borrowed):
            self.out.origin = allocation.origin
            pointer, memory = self.expressions.buffers[allocation.buffer]
            self.out.emit(self._service("free", constant(memory, INT32), pointer))
        self.out.origin = enclosing

    def _statement(self, statement: stmt.Stmt) -> None:
        out, expressions = self.out, self.expressions
        match statement:
            case stmt.Store(buffer, (index,), value):
                expressions.store(buffer, index, value)
            case stmt.Atomic():  # a loop with one stays on one thread, so nothing comes between the load and the store
                for step in build.plain_update(statement):
                    self._statement(step)
            case stmt.Let(var, value):
                expressions.variables[var] = out.name_result(var.name, lambda: expressions.value(value))
            case stmt.For(kind="parallel") if not self._is_task and not why_one_thread(statement):
                self._parallel_for(statement)
            case stmt.For(thread=None):
                self._for(statement, expressions.value(statement.start), expressions.value(statement.stop))
            case stmt.For():
                fix = "Compile for `--target opencl`, or use a plain loop."
                raise unsupported(out.origin, f"a loop bound to `{statement.thread}` in code for the host", fix)
            case stmt.If():
                self._if(statement)
            case stmt.While():
                self._while(statement)
            case stmt.Assert():
                self._assert(statement)
            case stmt.View(buffer, base):
                expressions.buffers[buffer] = expressions.buffers[base]
            case stmt.CallFunction():
                self._call(statement)
            case stmt.Return(value):
                out.emit(f"store {expressions.value(value)}, {RESULT}")
            case stmt.Copy():
                self._copy(statement)
            case stmt.CallLibrary():
                self._call_library(statement)
            case stmt.LaunchKernel():
                self._launch(statement)
            case stmt.UnpackBuffer(buffer, position):
                self._declare(buffer, packed.read_field(out, position, "data", buffer.name))
            case stmt.UnpackScalar(var, position):
                address = packed.read_field(out, position, "data")
                expressions.variables[var] = expressions.read(address, var.dtype, var.name)
            case _:
                raise AssertionError(f"the host code generator met an unlowered {type(statement).__name__}")

    def _parallel_for(self, loop: stmt.For) -> None:
        captures, ends = Captures(loop, self.expressions), map(self.expressions.wide, (loop.start, loop.stop))
        symbol = self.program.globals.names.fresh(f"{self.program.symbols[self.function.name]}.task")
        self._tasks += FunctionWriter(self.function, self.program)._as_task(symbol, loop, captures)
        self.out.emit(self._service("parallel_for", Value(HANDLE, f"@{symbol}"), captures.store(), *ends))

    def _as_task(self, symbol: str, loop: stmt.For, captures: Captures) -> list[LlvmLine]:
        out, self._is_task = self.out, True
        out.origin = loop.origin
        structure, *ends = out.local("captured", HANDLE), out.local("first", INT64), out.local("stop", INT64)
        header = f"define internal void @{symbol}({', '.join(map(str, (structure, *ends)))}) nounwind {{"
        captures.load(structure, self.expressions)
        self._for(loop, *(arithmetic.cast(out, end, loop.var.dtype) for end in ends))
        out.emit("ret void")
        opening = LlvmLine(header, loop.origin, "define", defines=symbol)
        summary = LlvmLine(comment=f"The iterations of `{loop.var.name}` from first up to stop, for any thread to run.")
        return [LlvmLine(), summary, opening, *out.lines(), LlvmLine("}", loop.origin)]

    def _for(self, loop: stmt.For, start: Value, stop: Value) -> None:
        out, name = self.out, loop.var.name
        test, body, done = (out.names.fresh(f"for.{name}.{part}") for part in ("test", "body", "done"))
        before = out.block
        out.jump(test)
        out.start_block(test, f"for {name} in range({start.text}, {stop.text})")
        counter = self.expressions.variables[loop.var] = out.local(name, loop.var.dtype)
        phi = out.emit(f"{counter.text} = phi {llvm_type(counter.dtype)} [ {start.text}, %{before} ]")
        out.branch(arithmetic.instruction(out, ir.Less, counter, stop, f"{name}.in_range"), body, done)
        out.start_block(body)
        self._suite(loop.body)
        following = arithmetic.instruction(out, ir.Add, counter, 1, f"{name}.next")
        phi.code += f", [ {following.text}, %{out.block} ]"
        out.jump(test, unrolling=loop.kind)
        out.start_block(done)

    def _while(self, loop: stmt.While) -> None:
        out = self.out
        test, body, done = (out.names.fresh(f"while.{part}") for part in ("test", "body", "done"))
        out.jump(test)
        out.start_block(test)
        out.branch(self.expressions.value(loop.condition), body, done)
        out.start_block(body)
        self._suite(loop.body)
        out.jump(test)
        out.start_block(done)

    def _if(self, choice: stmt.If) -> None:
        out = self.out
        then, otherwise, done = (out.names.fresh(f"if.{part}") for part in ("then", "else", "done"))
        out.branch(self.expressions.value(choice.condition), then, otherwise if choice.orelse else done)
        out.start_block(then)
        self._suite(choice.body)
        out.jump(done)
        if choice.orelse:
            out.start_block(otherwise)
            self._suite(choice.orelse)
            out.jump(done)
        out.start_block(done)

    def _assert(self, assertion: stmt.Assert) -> None:
        out = self.out
        holds, broken = out.names.fresh("check.holds"), out.names.fresh("check.fails")
        out.branch(self.expressions.value(assertion.condition), holds, broken)
        out.start_block(broken, assertion.message)
        out.emit(self._service("fail", out.globals.string(assertion.message, "message.text"), self._source_line()))
        out.emit(f"ret i32 {FAILURE}")
        out.start_block(holds)

    def _allocate_on_stack(self, buffer: ir.Buffer) -> bool:
        count = _static_count(buffer)
        if count is None or memory_of(buffer, self.function) is MemoryKind.DEVICE:
            return False
        size = count * buffer.dtype.bytes
        if not self._is_task and size > min(LARGEST_STACK_BUFFER, STACK_BYTES_PER_FUNCTION - self._stack_bytes):
            return False
        self._stack_bytes += size
        aligned = f", align {HOST_ALIGNMENT}" * (size > HOST_ALIGNMENT)
        contents = f"[{count} x {llvm_type(in_memory(buffer.dtype))}]{aligned}"
        self._declare(buffer, self.out.stack_slot(buffer.name, contents))
        return True

    def _allocate(self, buffer: ir.Buffer) -> None:
        out, memory = self.out, memory_of(buffer, self.function)
        call = self._service("allocate", constant(memory, INT32), self._bytes(buffer), self._source_line())
        pointer = out.define(buffer.name, HANDLE, call, f"in {memory.name.lower()} memory")
        self._declare(buffer, pointer)
        self._go_on_if(out.define(f"{buffer.name}.ok", BOOL, f"icmp ne {pointer}, null"), f"{buffer.name}.allocated")

    def _bytes(self, buffer: ir.Buffer) -> Value:
        """The buffer's size. It saturates, since one that wrapped around would be granted and then overrun."""
        if (count := _static_count(buffer)) is not None:
            return constant(min(count * buffer.dtype.bytes, INT64.highest), INT64)
        size = constant(buffer.dtype.bytes, INT64)
        for extent in buffer.shape:
            factors = (size, self.expressions.wide(extent), constant(0, INT32))
            size = self.out.call_pure(f"{buffer.name}.bytes", INT64, "llvm.smul.fix.sat.i64", *factors)
        return size

    def _call(self, call: stmt.CallFunction) -> None:
        callee = self.program.module.loop_function(call.function)
        for parameter, argument in zip(parameters(callee), call.args, strict=True):
            if isinstance(parameter, ir.Buffer) and isinstance(argument, ir.Pointer):
                self._require_memory(argument.buffer, memory_of(parameter, callee), callee.name)
        result = self.out.stack_slot(f"{call.var.name}.at", llvm_type(call.var.dtype)) if call.var else NULL
        instruction = call_instruction(call, self.function, result, self.program, self.expressions)
        self._test_status(instruction, f"{callee.name}.returned", self.program.symbols[callee.name])
        if var := call.var:
            self.expressions.variables[var] = self.out.define(
                var.name, var.dtype, f"load {llvm_type(var.dtype)}, {result}"
            )

    def _copy(self, copy: stmt.Copy) -> None:
        assert isinstance(copy.destination, ir.Pointer) and isinstance(copy.source, ir.Pointer)
        buffer, context, sides = copy.source.buffer, NULL, []
        for side in (copy.destination, copy.source):
            pointer, memory = self.expressions.buffers[side.buffer]
            sides += [constant(memory, INT32), pointer]
            if memory is MemoryKind.DEVICE:
                context = context_in(self.function, copy.origin)
        tensor = copy.tensor or buffer.name
        name = self.out.globals.string(tensor, f"name.{c_identifier(tensor)}")
        size = self._bytes(buffer.replace(shape=(copy.count,)))
        call = self._service("copy", context, *sides, size, name, self._source_line())
        self._test_status(call, f"{buffer.name}.copied")

    def _launch(self, launch: stmt.LaunchKernel) -> None:
        out, sites = self.out, self.program.launch_sites
        out.comment(f"launch {launch.function}")
        values = [self._kernel_argument(argument, launch.function) for argument in launch.args]
        slots = self._in_slots(values)
        layout = "".join(BUFFER_SLOT if value.dtype is HANDLE else str(value.dtype.bytes) for value in values)
        call = self._service(
            "launch",
            context_in(self.function, launch.origin),
            constant(len(sites), INT32),
            out.globals.string(launch.function, f"kernel.{c_identifier(launch.function)}"),
            out.globals.string(layout, f"layout.{layout}"),
            slots,
            *self._three_axes(launch.groups, "groups"),
            *self._three_axes(launch.group_size, "items"),
        )
        sites.append(LaunchSite(kernel=launch.function, lines=launch.origin.lines))
        self._test_status(call, f"{launch.function}.queued")

    def _call_library(self, call: stmt.CallLibrary) -> None:
        """It goes through the runtime, which has the queue and knows each buffer's size."""
        out, sites, name = self.out, self.program.launch_sites, routine_of(call).full_name
        out.comment(f"call {name}")
        slots = self._in_slots([self._kernel_argument(argument, name) for argument in call.args])
        routine, site = out.globals.string(name, f"routine.{c_identifier(name)}"), constant(len(sites), INT32)
        service = self._service("call_library", context_in(self.function, call.origin), site, routine, slots)
        sites.append(LaunchSite(kernel=name, lines=call.origin.lines, is_library=True))
        self._test_status(service, f"{call.routine}.queued")

    def _in_slots(self, values: list[Value]) -> Value:
        slots = self.out.stack_slot("slots", f"[{len(values)} x i64]")
        for position, value in enumerate(values):
            slot = self.out.define("slot", HANDLE, f"getelementptr i64, {slots}, i32 {position}") if position else slots
            self.out.emit(f"store {value}, {slot}")
        return slots

    def _kernel_argument(self, argument: ir.Expr, kernel: str) -> Value:
        """OpenCL allows neither a bool nor, without an extension, a half as a kernel's argument."""
        if isinstance(argument, ir.Pointer):
            self._require_memory(argument.buffer, MemoryKind.DEVICE, kernel)
        if argument.dtype.lanes > 1:
            raise unsupported(self.out.origin, "a vector as a kernel's argument", "Compute it inside the kernel.")
        dtype = FLOAT32 if argument.dtype is FLOAT16 else in_memory(argument.dtype)
        return arithmetic.cast(self.out, self.expressions.value(argument), dtype)

    def _three_axes(self, extents: tuple[ir.Expr, ...], name: str) -> list[Value]:
        given = [self.expressions.wide(extent, f"{name}.{axis}") for axis, extent in zip("xyz", extents, strict=False)]
        return given + [constant(1, INT64)] * (3 - len(given))

    def _require_memory(self, buffer: ir.Buffer, wanted: MemoryKind, receiver: str) -> None:
        actual = self.expressions.buffers[buffer].memory
        if actual is not wanted:
            raise fault(
                self.out.origin,
                "host-reads-device-memory" if wanted is MemoryKind.HOST else "device-conflict",
                f"`{buffer.name}` is in {actual.name.lower()} memory, but `{receiver}` needs it in "
                f"{wanted.name.lower()} memory.",
                "Keep the buffer and the code that uses it on the same side, or compile for `--target llvm`.",
            )

    def _service(self, name: str, *arguments: Value) -> str:
        self.program.services.add(name)
        return service_call(name, arguments)

    def _source_line(self) -> Value:
        spans = self.out.origin.spans
        return constant(spans[0].line if spans else 0, INT32)

    def _test_status(self, call: str, label: str, callee: str = "") -> None:
        status = self.out.define("status", INT32, call, calls=callee)
        self._go_on_if(arithmetic.instruction(self.out, ir.Equal, status, SUCCESS, "ok"), label)

    def _go_on_if(self, condition: Value, label: str) -> None:
        block = self.out.names.fresh(label)
        self._can_fail = True
        self.out.branch(condition, block, self._failed)
        self.out.start_block(block)


def has_loops(function: LoopFunction) -> bool:
    return any(isinstance(each, stmt.For | stmt.While) for each in statements(function.body))


def _static_count(buffer: ir.Buffer) -> int | None:
    sizes = [max(size.value, 0) for size in buffer.shape if isinstance(size, ir.IntConst)]
    return math.prod(sizes) if len(sizes) == len(buffer.shape) else None
