"""Kernels and their statements as OpenCL C."""

from __future__ import annotations

from typing import NamedTuple

from compiler.analysis.facts import Facts
from compiler.analysis.loaded_values import LoadedValues
from compiler.codegen.opencl.aliasing import possible_aliases, restricted_parameters
from compiler.codegen.opencl.expressions import ExprWriter, is_contiguous
from compiler.codegen.opencl.helpers import Helpers
from compiler.codegen.opencl.language import c_names, can_name_kernel, element_type, has_vector_type, value_type
from compiler.codegen.vector_math import vectorized_functions
from compiler.ir import build
from compiler.ir import stmt as s
from compiler.ir.dtype import FLOAT16, FLOAT64, DType
from compiler.ir.expr import Buffer, Expr, Load, Var
from compiler.ir.module import CallingConvention, LoopFunction, Module
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.visit import contains, find, walk, written_buffers
from compiler.ir.writer import Writer
from compiler.results.trace import GeneratedSource, SourceFunction
from compiler.targets.opencl_c import OPENCL_C

_PRAGMAS = {"pragma_unroll": "#pragma unroll", "pragma_nounroll": "#pragma unroll 1"}
_FENCES = {"shared": "CLK_LOCAL_MEM_FENCE", "global": "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"}


class DeviceCode(NamedTuple):
    source: GeneratedSource
    parameters: dict[str, list[str]]  # each kernel's, as it declares them
    lines: dict[str, dict[s.Stmt, int]]  # by kernel: where each statement is, from 1


def generate_kernels(module: Module, *, arguments_may_overlap: bool = False) -> DeviceCode:
    """One OpenCL program with all of the module's kernels: a driver's cost is by the build, not by the kernel.

    Our runtime gives each of the entry's arguments memory of its own. Another caller may not.
    """
    aliases = possible_aliases(module, arguments_may_overlap=arguments_may_overlap)
    kernels = [function for function in module.loop_functions() if function.convention is CallingConvention.KERNEL]
    helpers, bodies, program = Helpers(), Writer(), Writer()
    parameters, functions, lines = {}, [], {}
    for kernel in kernels:
        if kernel is not kernels[0]:
            bodies.line()
        writer, start = _KernelWriter(kernel, helpers, bodies), len(bodies.lines)
        parameters[kernel.name] = writer.signature(restricted_parameters(kernel, aliases))
        functions.append(SourceFunction(name=kernel.name, line=start, signature_lines=len(bodies.lines) - start))
        writer.body()
        lines[kernel.name] = writer.lines
    if any(expr.dtype.scalar is FLOAT64 for kernel in kernels for expr in find(kernel.body, Expr)):
        program.line("#pragma OPENCL EXTENSION cl_khr_fp64 : enable")
        program.line()
    for definition in helpers.definitions.values():
        for line in (*definition.split("\n"), ""):
            program.line(line)
    functions = [each.replace(line=len(program.lines) + each.line) for each in functions]
    lines = {name: {stmt: len(program.lines) + n for stmt, n in own.items()} for name, own in lines.items()}
    program.extend(bodies)
    return DeviceCode(GeneratedSource(program.listing().text, program.origins, functions), parameters, lines)


def _group_size(kernel: LoopFunction) -> list[int] | None:
    """Along x, y and z. None if it is known only at the launch, or if there are no work-items to launch."""
    extents = {loop.thread: build.int_value(loop.stop) or 0 for loop in find(kernel.body, s.For)}
    size = [extents.get(tag, 1) for tag in s.ITEM_TAGS]
    return size if min(size) > 0 else None


class _KernelWriter:
    def __init__(self, kernel: LoopFunction, helpers: Helpers, out: Writer) -> None:
        self.kernel, self.out, self.names = kernel, out, c_names()
        self.lines: dict[s.Stmt, int] = {}
        self.expr = ExprWriter(self.names, helpers, Facts.of(kernel))
        self.expr.written, self.expr.vectorized = written_buffers(kernel.body), vectorized_functions(kernel.body)
        self.expr.loaded = LoadedValues(kernel.body)

    def signature(self, restricted: set[Buffer]) -> list[str]:
        """Returns the declarations of its parameters."""
        kernel, out = self.kernel, self.out
        if not can_name_kernel(kernel.name):
            message = f"A kernel cannot be called `{kernel.name:.60}`: OpenCL C has that name, or it is too long."
            longest = OPENCL_C.longest_kernel_name
            fix = f"Rename it. A name of up to {longest} characters that ends in `_kernel` will do."
            raise fault(kernel.origin, "unsupported", message, fix)
        params = [self._parameter(param, is_restricted=param in restricted) for param in kernel.params]
        if size := _group_size(kernel):  # the driver can then share out the registers among just so many work-items
            out.line(f"__attribute__((reqd_work_group_size({', '.join(map(str, size))})))", kernel.origin)
        opening = f"__kernel void {kernel.name}("
        if len(opening + ", ".join(params)) < 96:
            out.line(f"{opening}{', '.join(params)}) {{", kernel.origin)
        else:
            for position, (param, text) in enumerate(zip(kernel.params, params, strict=True)):
                ending = ") {" if position == len(params) - 1 else ","
                out.line((" " * len(opening) if position else opening) + text + ending, param.origin)
        return params

    def body(self) -> None:
        kernel, out = self.kernel, self.out
        with out.indented():
            for stmt in find(kernel.body, s.Allocate):
                if stmt.buffer.scope == "shared":  # OpenCL allows these only in a kernel's outermost scope
                    self._array(stmt.buffer, "__local ")
            self._statements(kernel.body)
        out.line("}", kernel.origin)

    def _parameter(self, param: Buffer | Var, *, is_restricted: bool) -> str:
        name = self.names.declare(param)
        if isinstance(param, Var):  # a bool cannot be a kernel's argument
            return f"const {'uchar' if param.dtype.kind == 'bool' else value_type(param.dtype)} {name}"
        const, restrict = "const " * (param not in self.expr.written), "restrict " * is_restricted
        return f"__global {const}{element_type(param.dtype)}* {restrict}{name}"

    def _array(self, buffer: Buffer, space: str) -> None:
        self.expr.spaces[buffer] = space
        name, count = self.names.declare(buffer), max(build.int_value(buffer.shape[0]) or 0, 1)
        if buffer.dtype is FLOAT16:  # without cl_khr_fp16 a half can only be pointed at
            bits = self.names.fresh(f"{name}_bits")
            self.out.line(f"{space}ushort {bits}[{count}];", buffer.origin)
            self.out.line(f"{space}half* {name} = ({space}half*){bits};", buffer.origin)
        else:
            widest = max((each.bytes for each in self._vector_types(buffer)), default=0)
            aligned = f" __attribute__((aligned({1 << (widest - 1).bit_length()})))" if widest else ""
            self.out.line(f"{space}{element_type(buffer.dtype)} {name}[{count}]{aligned};", buffer.origin)

    def _vector_types(self, buffer: Buffer) -> set[DType]:
        accesses = (
            node for node in walk(self.kernel.body) if isinstance(node, Load | s.Store) and node.buffer is buffer
        )
        return {
            buffer.dtype.with_lanes(each.indices[0].dtype.lanes) for each in accesses if is_contiguous(each.indices[0])
        }

    def _suite(self, suite: s.Suite, facts: Facts) -> None:
        """What stands between braces, where these facts hold."""
        outer, self.expr.facts = self.expr.facts, facts
        with self.out.indented(), self.names.scope():
            self._statements(suite)
        self.expr.facts = outer

    def _statements(self, suite: s.Suite) -> None:
        for stmt in suite:
            self.lines[stmt] = len(self.out.lines) + 1
            match stmt:
                case s.Let(var, value):
                    self._let(var, value, stmt.origin)
                case s.Store():
                    self._store(stmt)
                case s.Atomic():
                    self._atomic(stmt)
                case s.SubGroupQuery(var, name):
                    self._declare(var, self.expr.helpers.sub_group_query(name), stmt.origin)
                case s.SubGroupReduce(var, operation, value):
                    call = self.expr.helpers.sub_group_reduce(operation, value_type(var.dtype), self.expr(value))
                    self._declare(var, call, stmt.origin)
                case s.For(thread=str(tag)):
                    query = "get_group_id" if tag in s.GROUP_TAGS else "get_local_id"
                    declaration = f"const {value_type(stmt.var.dtype)} {self.names.declare(stmt.var)}"
                    self.out.line(f"{declaration} = {query}({'xyz'.index(tag[-1])});", stmt.origin)
                    self.expr.facts = self.expr.facts.with_loop(stmt)
                    self._statements(stmt.body)
                case s.For():
                    self._for(stmt)
                case s.While(condition, body):
                    # Without this, PoCL 3.1 runs some loops that end on a flag for too many iterations.
                    self.out.line("#pragma clang loop vectorize(disable)", stmt.origin)
                    self.out.line(f"while ({self.expr(condition)}) {{", stmt.origin)
                    self._suite(body, self.expr.facts)
                    self.out.line("}", stmt.origin)
                case s.If():
                    self._if(stmt, "if")
                case s.Allocate(buffer):
                    if buffer.scope != "shared":
                        self._array(buffer, "")
                case s.Barrier(scope):
                    self.out.line(f"barrier({_FENCES[scope]});", stmt.origin)
                case _:
                    raise unsupported(stmt.origin, f"a `{type(stmt).__name__}` statement inside a kernel")

    def _let(self, var: Var, value: Expr, origin: Origin) -> None:
        if var.dtype.lanes > 1 and not has_vector_type(var.dtype):
            self.expr.lanes[var] = [
                self._named(self.expr.lane(value, n), var.name, origin) for n in range(var.dtype.lanes)
            ]
            return
        self._declare(var, self.expr(value), origin)
        self.expr.facts = self.expr.facts.with_let(var, value)
        self.expr.lets[var] = value

    def _declare(self, var: Var, text: str, origin: Origin) -> None:
        self.out.line(f"const {value_type(var.dtype)} {self.names.declare(var)} = {text};", origin)

    def _atomic(self, stmt: s.Atomic) -> None:
        space = self.expr.spaces.get(stmt.buffer, "__global ").strip("_ ")
        if not space:  # nobody else can reach a work-item's own memory
            return self._statements(build.plain_update(stmt))
        address, value = self.expr.address(stmt.buffer, stmt.indices[0]), self.expr(stmt.value)
        call = self.expr.helpers.atomic(stmt.operation, value_type(stmt.value.dtype), space, address, value)
        if stmt.var:
            return self._declare(stmt.var, call, stmt.origin)
        self.out.line(f"{call};", stmt.origin)

    def _named(self, value: Expr, name: str, origin: Origin) -> Var:
        var = Var(name, dtype=value.dtype, origin=origin)
        self._let(var, value, origin)
        return var

    def _store(self, store: s.Store) -> None:
        (index,), value, name = store.indices, store.value, self.names[store.buffer]
        if value.dtype.lanes > 1:
            self._vector_store(store)
        elif value.dtype is FLOAT16:
            self.out.line(
                f"vstore_half_rte({self.expr(value)}, {self.expr.subscript(index).text}, {name});", store.origin
            )
        else:
            self.out.line(f"{name}[{self.expr.subscript(index).text}] = {self.expr(value)};", store.origin)

    def _vector_store(self, store: s.Store) -> None:
        (index,), value, lanes = store.indices, store.value, store.value.dtype.lanes
        if is_contiguous(index) and has_vector_type(value.dtype):
            address = self.expr.address(store.buffer, self.expr.lane(index, 0))
            whole = self.expr.aligned_vector(store.buffer, index)
            text = f"{whole} = {self.expr(value)}" if whole else f"vstore{lanes}({self.expr(value)}, 0, {address})"
            self.out.line(f"{text};", store.origin)
            return
        # Every lane is computed before any is stored.
        value = self._named(value, "lanes", store.origin)
        index = self._named(index, "places", store.origin) if contains(index, Load) else index
        for n in range(lanes):
            self._store(store.replace(indices=(self.expr.lane(index, n),), value=self.expr.lane(value, n)))

    def _for(self, loop: s.For) -> None:
        stop = self._named(loop.stop, f"{loop.var.name}_stop", loop.origin) if contains(loop.stop, Load) else loop.stop
        start = self.expr(loop.start)
        with self.names.scope():
            name = self.names.declare(loop.var)
            test = self.expr(build.less(loop.var, stop))
            if loop.kind in _PRAGMAS:
                self.out.line(_PRAGMAS[loop.kind], loop.origin)
            self.lines[loop] = len(self.out.lines) + 1
            self.out.line(f"for ({value_type(loop.var.dtype)} {name} = {start}; {test}; ++{name}) {{", loop.origin)
            self.expr.loops.append(loop)
            self._suite(loop.body, self.expr.facts.with_loop(loop))
            self.expr.loops.pop()
        self.out.line("}", loop.origin)

    def _if(self, stmt: s.If, opening: str) -> None:
        self.lines[stmt] = len(self.out.lines) + 1
        self.out.line(f"{opening} ({self.expr(stmt.condition)}) {{", stmt.origin)
        self._branch(stmt.body, self.expr.facts.assuming(stmt.condition))
        if len(stmt.orelse) == 1 and isinstance(stmt.orelse[0], s.If):
            self._if(stmt.orelse[0], "} else if")
            return
        if stmt.orelse:
            self.out.line("} else {", stmt.origin)
            self._branch(stmt.orelse, self.expr.facts.assuming(stmt.condition, False))
        self.out.line("}", stmt.origin)

    def _branch(self, suite: s.Suite, facts: Facts) -> None:
        """PoCL 3.1 crashes if work-items part ways between a barrier and the end of its branch. So one ends it."""
        if contains(suite, s.Barrier) and not isinstance(suite[-1], s.Barrier):
            suite = (*suite, s.Barrier(origin=suite[-1].origin))
        self._suite(suite, facts)
