"""The heads of loops: `range`, `T.grid`, `T.thread_binding`, `T.launch_thread` and their kin."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import partial

from compiler.frontends.tvmscript.expressions import call_with, quote, read_arguments
from compiler.frontends.tvmscript.operands import as_integer, meet
from compiler.frontends.tvmscript.scope import Scope, Value, suggestion
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64
from compiler.ir.expr import Expr, Mul, Var
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.stmt import HARDWARE_TAGS, VIRTUAL_TAGS, For, Let, LoopKind, Suite

_KINDS: dict[str | None, LoopKind] = {
    "range": "serial",
    "T.serial": "serial",
    "T.parallel": "parallel",
    "T.vectorized": "vectorized",
    "T.unroll": "unroll",
}


@dataclass(frozen=True)
class EnvThread:
    """What `T.env_thread` gives: a thread that has a name, and is not launched yet."""

    tag: str


@dataclass(frozen=True)
class Range:
    start: Expr
    stop: Expr
    step: int = 1
    kind: LoopKind = "serial"
    thread: str | None = None

    def open(self, name: str, scope: Scope, origin: Origin) -> For:
        """Declares the variable, and returns the loop with only its own opening statements in it."""
        var = Var(name, dtype=self.start.dtype, origin=origin)
        scope.define(name, var)
        if self.step == 1 and (self.thread is None or build.int_value(self.start) == 0):
            return For(var, self.start, self.stop, (), self.kind, self.thread, origin=origin)
        # A loop in the IR counts up by one, and a thread counts from zero.
        counter = var.replace(name=f"{name}_step")
        distance = build.sub(self.stop, self.start) if self.step > 0 else build.sub(self.start, self.stop)
        offset = counter if abs(self.step) == 1 else build.binary(Mul, counter, abs(self.step))
        value = build.add(self.start, offset) if self.step > 0 else build.sub(self.start, offset)
        zero, trips = build.const(0, var.dtype, origin), build.ceildiv(distance, abs(self.step))
        return For(counter, zero, trips, (Let(var, value, origin=origin),), self.kind, self.thread, origin=origin)


def close_loops(loops: list[For], body: Suite) -> Suite:
    for loop in reversed(loops):
        body = (loop.replace(body=loop.body + body),)
    return body


def read_ranges(node: ast.expr, scope: Scope) -> list[Range]:
    """One range for each loop that `for ... in node` opens."""
    path, origin = scope.path(node), scope.origin(node)
    if isinstance(node, ast.Call) and (path in _KINDS or path in ("T.grid", "T.thread_binding")):
        args, keywords = read_arguments(node, scope, ignored=["annotations"])
        if path == "T.grid":
            return [make_range("serial", origin, *(size if isinstance(size, tuple) else (size,))) for size in args]
        reader = (
            partial(_thread_range, origin) if path == "T.thread_binding" else partial(make_range, _KINDS[path], origin)
        )
        return [call_with(reader, node, scope, args, keywords)]
    raise unsupported(origin, f"a loop over `{quote(node)}`", "Loop over `range`, `T.serial` or `T.grid`.")


def make_range(kind: LoopKind, origin: Origin, start: Value, stop: Value = None, step: Value = None) -> Range:
    bounds = meet(
        [as_integer(bound, origin, "A loop's bound") for bound in ((0, start) if stop is None else (start, stop))],
        origin,
    )
    dtype = INT32 if bounds[0].dtype is INT32 else INT64
    stride = 1 if step is None else build.int_value(as_integer(step, origin, "A loop's step"))
    if not stride:
        raise unsupported(
            origin, "a loop whose step is zero or no constant", "Count from 0 and multiply, or use `while`."
        )
    return Range(build.cast(bounds[0], dtype), build.cast(bounds[1], dtype), stride, kind)


def _thread_range(origin: Origin, start: Value, stop: Value = None, thread: Value = None) -> Range:
    if isinstance(stop, str):
        stop, thread = None, stop
    bounds = make_range("serial", origin, start, stop)
    return Range(bounds.start, bounds.stop, 1, "thread_binding", thread_tag(thread, origin))


def launch_range(origin: Origin, thread: Value, extent: Value) -> Range:
    bounds = make_range("serial", origin, extent)
    tag = thread_tag(thread.tag if isinstance(thread, EnvThread) else thread, origin)
    return Range(bounds.start, bounds.stop, 1, "launch_thread", tag)


def thread_tag(value: Value, origin: Origin) -> str:
    known = HARDWARE_TAGS + VIRTUAL_TAGS
    if value not in known:
        fix = (
            f"{suggestion(str(value), known)} The threads are blockIdx, threadIdx and vthread, each with .x, .y or .z."
        )
        raise fault(origin, "undefined-name", f"There is no thread called `{value}`.", fix.strip())
    return str(value)
