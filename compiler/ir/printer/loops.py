"""Loop functions as TVMScript."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from compiler.common.side import Side
from compiler.ir import build
from compiler.ir import stmt as s
from compiler.ir.dtype import INT32
from compiler.ir.equal import same
from compiler.ir.expr import Buffer, Expr, IntConst, Pointer, Var
from compiler.ir.module import LoopFunction, Target
from compiler.ir.origin import Origin, join_origins
from compiler.ir.printer.expressions import ExprPrinter, as_tuple, python_names, quoted
from compiler.ir.signature import size_vars
from compiler.ir.visit import mentioned, statements, used_vars
from compiler.ir.writer import Writer
from compiler.results.trace import Launch


def print_loop_function(function: LoopFunction, out: Writer) -> None:
    target = function.target
    has_both_halves = bool(target and target.kind is Side.DEVICE and target.host)
    is_divided = function.is_scheduled or function.is_host or any(map(_starts_device_code, statements(function.body)))
    if target and (is_divided or not has_both_halves):  # or else a schedule has yet to say what runs where
        out.side = "d" if target == Target(Side.DEVICE) else "h"
    LoopPrinter(out, has_both_halves).function(function)


class LoopPrinter:
    block_word = "block"

    def __init__(self, out: Writer, has_both_halves: bool) -> None:
        self.out = out
        self.has_both_halves = has_both_halves
        self.names = python_names(("T", "Module", "range"))
        self.expr = ExprPrinter(self.names)
        self.loops: dict[Expr, s.For] = {}

    def function(self, function: LoopFunction) -> None:
        for param in function.params:
            self.names.declare(param)
        sizes = [size for size in self._sizes(function) if size not in self.names]
        for size in sizes:
            self.names.declare(size)
        symbolic = [param for param in function.params if isinstance(param, Buffer) and self._is_symbolic(param)]
        handles = {buffer: self.names.fresh(f"var_{self.names[buffer]}") for buffer in symbolic}

        def parameter(param: Buffer | Var) -> str:
            if isinstance(param, Var):
                return f"{self.names[param]}: T.{param.dtype}"
            if param in handles:
                return f"{handles[param]}: T.handle"
            return f"{self.names[param]}: T.Buffer({self._layout(param)})"

        packed = any(isinstance(stmt, s.UnpackBuffer | s.UnpackScalar) for stmt in function.body)
        listed = "*args" if packed else ", ".join(map(parameter, function.params))
        returns = f" -> T.{function.returns}" if function.returns else ""
        self.out.line(self._decorator(function), function.origin)
        self.out.line(f"def {function.name}({listed}){returns}:", function.origin)
        with self.out.indented():
            if attributes := self._attributes(function):
                self.out.line(f"T.func_attr({{{', '.join(attributes)}}})", function.origin)
            for size in sizes:
                self.out.line(f"{self.names[size]} = T.{size.dtype}()", size.origin)
            for buffer, handle in handles.items():
                self.out.line(f"{self.names[buffer]} = T.match_buffer({handle}, {self._layout(buffer)})", buffer.origin)
        self._suite(function.body)

    def _sizes(self, function: LoopFunction) -> list[Var]:
        return list(size_vars(function)) if function.params else []

    def _is_symbolic(self, param: Buffer) -> bool:
        return bool(used_vars(param.shape))

    def _decorator(self, function: LoopFunction) -> str:
        return "@T.prim_func"

    def _attributes(self, function: LoopFunction) -> list[str]:
        return _attributes(function)

    def _annotations(self, loop: s.For) -> str:
        """A dictionary of hints. Our own text has none."""
        return ""

    def _block_hints(self, block: s.Block) -> None:
        """Nor has it any at the head of a block."""

    def _layout(self, buffer: Buffer) -> str:
        place = "host" if buffer.on_host else buffer.scope
        scope = "" if place == "global" else f', scope="{place}"'
        annotations = f", annotations={{{alignment_entry(buffer)}}}" if buffer.alignments else ""
        return f'{self.expr.shape(buffer.shape)}, "{buffer.dtype}"{scope}{annotations}'

    def _suite(self, suite: s.Suite) -> None:
        with self.out.indented(), self.names.scope():
            self._statements(suite)

    def _statements(self, suite: s.Suite) -> None:
        if not suite:
            self.out.line("T.evaluate(0)")
        for stmt in suite:
            if self.has_both_halves and self.out.side == "h" and _starts_device_code(stmt):
                with self.out.on_side("d"):
                    self._statement(stmt, is_last=stmt is suite[-1])
            else:
                self._statement(stmt, is_last=stmt is suite[-1])

    def _statement(self, stmt: s.Stmt, *, is_last: bool) -> None:
        if isinstance(stmt, s.CallFunction | s.LaunchKernel):
            self.out.next_line_calls(stmt.function)
        match stmt:
            case s.For(kind="launch_thread"):
                self._launch(stmt, is_last=is_last)
            case s.For():
                self._for(stmt)
            case s.If():
                self._if(stmt, "if")
            case s.Block():
                self._block(stmt)
            case s.While() | s.Init() | s.DeviceRegion():
                self.out.line(self._head(stmt), stmt.origin)
                self._suite(stmt.body)
            case s.LaunchKernel():
                self._launch_kernel(stmt)
            case _:
                self.out.line(self._simple(stmt), stmt.origin)

    def _launch_kernel(self, stmt: s.LaunchKernel) -> None:
        args, groups, items = (list(map(self.expr.untyped, part)) for part in (stmt.args, stmt.groups, stmt.group_size))
        launch = Launch(line=len(self.out.lines), kernel=stmt.function, arguments=args, groups=groups, group_size=items)
        self.out.launches.append(launch)
        grid = f"groups={self.expr.shape(stmt.groups)}", f"group_size={self.expr.shape(stmt.group_size)}"
        self.out.line(f"T.launch_kernel({', '.join([f'Module.{stmt.function}', *args, *grid])})", stmt.origin)

    def _head(self, stmt: s.Stmt) -> str:
        if isinstance(stmt, s.While):
            return f"while {self.expr(stmt.condition)}:"
        return "with T.init():" if isinstance(stmt, s.Init) else 'with T.attr(T.target("opencl"), "target", 0):'

    def _simple(self, stmt: s.Stmt) -> str:
        expr, declare = self.expr, self.names.declare
        match stmt:
            case s.Store():
                return self._store(stmt)
            case s.Let(var, value):
                return f"{declare(var)}: T.{var.dtype} = {expr.untyped(value)}"
            case s.Atomic(operation, element, value, old):
                call = f"T.atomic_{operation}(T.address_of({expr(element)}), {expr(value)})"
                return f"{declare(old)}: T.{old.dtype} = {call}" if old else call
            case s.SubGroupQuery(var, name):
                return f"{declare(var)}: T.{var.dtype} = T.{name}()"
            case s.SubGroupReduce(var, operation, value):
                return f"{declare(var)}: T.{var.dtype} = T.sub_group_reduce_{operation}({expr(value)})"
            case s.Assert(condition, message):
                return f"assert {expr(condition)}, {quoted(message)}"
            case s.Allocate(buffer):
                return f"{declare(buffer)} = T.alloc_buffer({self._layout(buffer)})"
            case s.View(buffer, base):
                return f"{declare(buffer)} = T.decl_buffer({self._layout(buffer)}, data={self.names[base]}.data)"
            case s.Window(buffer, base, starts):
                dropped = len(starts) - len(buffer.shape)
                spans = zip(starts[dropped:], buffer.shape, strict=True)
                region = [expr.untyped(start) for start in starts[:dropped]]
                region += [f"{expr.untyped(start)}:{expr.untyped(build.add(start, size))}" for start, size in spans]
                source = f"{self.names[base]}[{', '.join(region) or '()'}]"
                return f"{declare(buffer)} = T.match_buffer({source}, {self._layout(buffer)})"
            case s.Barrier(scope):
                return f'T.tvm_storage_sync("{scope}")'
            case s.AllReduce(results, values, threads, reducer):
                args = f"{self._reducer(reducer)}, [{', '.join(map(expr, values))}], [{', '.join(map(expr, threads))}]"
                return f"{', '.join(map(declare, results))} = T.thread_allreduce({args})"
            case s.CallFunction(var=result):
                call = self._call(stmt)
                return f"{declare(result)}: T.{result.dtype} = {call}" if result else call
            case s.Return(value):
                return f"return {expr.untyped(value)}"
            case s.Copy(destination, source, count, tensor):
                label = f", tensor={quoted(tensor)}" if tensor else ""
                return f"T.copy({expr(destination)}, {expr(source)}, {expr.untyped(count)}{label})"
            case s.CallLibrary(library, routine, args):
                return f'T.call_library("{library}", "{routine}", {", ".join(map(expr.untyped, args))})'
            case s.UnpackBuffer(buffer, index):
                return f"{declare(buffer)} = T.arg_buffer({index}, {self._layout(buffer)})"
        assert isinstance(stmt, s.UnpackScalar), f"cannot print a {type(stmt).__name__}"
        return f"{declare(stmt.var)}: T.{stmt.var.dtype} = T.arg_scalar({stmt.index})"

    def _call(self, call: s.CallFunction) -> str:
        args = [*map(self._argument, call.args), *[f'context="{call.context}"'] * bool(call.context)]
        if call.call_type == "unpacked":
            return f"Module.{call.function}({', '.join(args)})"
        callee = quoted(call.function) if call.call_type == "packed" else f"Module.{call.function}"
        return f"T.call_{call.call_type}({', '.join([callee, *args])})"

    def _argument(self, arg: Expr) -> str:
        if not isinstance(arg, Pointer) or arg.shape is None:
            return self.expr.untyped(arg)
        shape, name = self.expr.shape(arg.shape), self.names[arg.buffer]
        return name if shape == self.expr.shape(arg.buffer.shape) else f"T.tensor({name}, {shape})"

    def _store(self, store: s.Store) -> str:
        """Most passes and schedule steps leave a store as it is, so its text is kept for as long as its names are."""
        named, texts = _printed_stores(store)
        spelling = tuple([self.names[each] for each in named])
        if spelling not in texts:
            texts[spelling] = f"{self.expr.element(store.buffer, store.indices)} = {self.expr.untyped(store.value)}"
        return texts[spelling]

    def _reducer(self, reducer: s.Reducer) -> str:
        with self.names.scope():
            operands = ", ".join(map(self.names.declare, reducer.left + reducer.right))
            results = [self.expr(result) for result in reducer.results]
        combined = results[0] if len(results) == 1 else as_tuple(results)
        return f"T.comm_reducer(lambda {operands}: {combined}, [{', '.join(map(self.expr, reducer.identities))}])"

    def _launch(self, loop: s.For, *, is_last: bool) -> None:
        call = f'T.launch_thread("{loop.thread}", {self.expr(loop.stop)})'
        self.loops[loop.var] = loop
        with self.names.scope():
            if is_last:
                self.out.line(f"{self.names.declare(loop.var)} = {call}", loop.origin)
                self._statements(loop.body)
            else:
                self.out.line(f"with {call} as {self.names.declare(loop.var)}:", loop.origin)
                self._suite(loop.body)

    def _for(self, loop: s.For) -> None:
        nest = [loop]
        while _fits_grid(nest[-1]) and len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], s.For):
            if not _fits_grid(inner) or _uses(inner.stop, nest) or self._annotations(loop) or inner.origin.hints:
                break
            nest.append(inner)
        bounds = [self.expr(each.stop) for each in nest]
        if build.int_value(loop.start) != 0:
            bounds.insert(0, self.expr(loop.start))
        if loop.thread:
            bounds.append(f'thread="{loop.thread}"')
        function = "T.grid" if len(nest) > 1 else "range" if loop.kind == "serial" else f"T.{loop.kind}"
        if stated := self._annotations(loop):
            function = f"T.{loop.kind}"
            bounds.append(f"annotations={stated}")
        self.loops.update({each.var: each for each in nest})
        with self.names.scope():
            names = ", ".join(self.names.declare(each.var) for each in nest)
            self.out.line(f"for {names} in {function}({', '.join(bounds)}):", _origin_of_nest(nest))
            self._suite(nest[-1].body)

    def _if(self, stmt: s.If, word: str) -> None:
        self.out.line(f"{word} {self.expr(stmt.condition)}:", stmt.origin)
        self._suite(stmt.body)
        if len(stmt.orelse) == 1 and isinstance(stmt.orelse[0], s.If):
            self._if(stmt.orelse[0], "elif")
        elif stmt.orelse:
            self.out.line("else:", stmt.origin)
            self._suite(stmt.orelse)

    def _block(self, block: s.Block) -> None:
        self.out.line(f"with T.{self.block_word}({quoted(block.name)}):", block.origin)
        with self.out.indented(), self.names.scope():
            for remapped, group in groupby(block.axes, self._is_whole_loop):
                axes = list(group)
                if remapped and len(axes) > 1:
                    kinds = "".join(axis.kind[0].upper() for axis in axes)
                    call = f'T.axis.remap("{kinds}", [{", ".join(self.expr(axis.value) for axis in axes)}])'
                    self.out.line(
                        f"{', '.join(self.names.declare(axis.var) for axis in axes)} = {call}", axes[0].origin
                    )
                else:
                    for axis in axes:
                        self.out.line(self._axis(axis), axis.origin)
            if block.predicate is not None:
                self.out.line(f"T.where({self.expr(block.predicate)})", block.predicate.origin)
            self._block_hints(block)
            self._statements(block.body)

    def _axis(self, axis: s.Axis) -> str:
        fits = not isinstance(axis.stop, IntConst) or INT32.holds(axis.stop.value)
        domain = self.expr.untyped(axis.stop) if fits else self.expr(axis.stop)
        if build.int_value(axis.start) != 0:
            domain = f"({self.expr.untyped(axis.start)}, {domain})"
        return f"{self.names.declare(axis.var)} = T.axis.{axis.kind}({domain}, {self.expr(axis.value)})"

    def _is_whole_loop(self, axis: s.Axis) -> bool:
        loop = self.loops.get(axis.value)
        plain = axis.kind in ("spatial", "reduce")
        return plain and loop is not None and same(loop.stop, axis.stop) and same(loop.start, axis.start)


@lru_cache(maxsize=2048)
def _printed_stores(store: s.Store) -> tuple[tuple[Var | Buffer, ...], dict[tuple[str, ...], str]]:
    return tuple(mentioned(store)), {}


def _starts_device_code(stmt: s.Stmt) -> bool:
    return isinstance(stmt, s.DeviceRegion) or (isinstance(stmt, s.For) and stmt.thread is not None)


def _origin_of_nest(nest: list[s.For]) -> Origin:
    joined = join_origins(loop.origin for loop in nest) if len(nest) > 1 else nest[0].origin
    rules = tuple(dict.fromkeys(rule for loop in nest for rule in loop.origin.rules))
    return joined if rules == joined.rules else replace(joined, rules=rules)


def _uses(bound: Expr, loops: list[s.For]) -> bool:
    return type(bound) is not IntConst and not used_vars(bound).isdisjoint(loop.var for loop in loops)


def _fits_grid(loop: s.For) -> bool:
    return loop.kind == "serial" and build.int_value(loop.start) == 0


def _attributes(function: LoopFunction) -> list[str]:
    attributes = []
    if function.convention:
        attributes.append(f'"calling_conv": {function.convention.value}')
    if target := function.target:
        host = f', host="{target.host}"' if target.host else ""
        attributes.append(f'"target": T.target("{target.kind}"{host})')
    if function.device:
        attributes.append(f'"device": "{function.device}"')
    if function.context:
        attributes.append(f'"device_context": "{function.context}"')
    if function.results is not None:
        attributes.append(f'"results": [{", ".join(map(quoted, function.results))}]')
    if any(function.result_shapes):
        attributes.append(f'"result_shapes": [{", ".join(map(quoted, function.result_shapes))}]')
    flags = {"tir.is_host_func": function.is_host, "tir.is_scheduled": function.is_scheduled}
    return attributes + [f'"{name}": True' for name, is_set in flags.items() if is_set]


def alignment_entry(buffer: Buffer) -> str:
    """In TVM's form, where the 0 is the buffer's place among those that a block writes."""
    return f'"buffer_dim_align": {[[0, *alignment] for alignment in buffer.alignments]}'
