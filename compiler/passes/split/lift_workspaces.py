from __future__ import annotations

from compiler.analysis.accesses import Position, collect_places
from compiler.analysis.threads import kernels, launch_nest, map_kernels
from compiler.common.side import Side
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Buffer, Expr
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import unsupported
from compiler.ir.stmt import GROUP_TAGS, Allocate, Barrier, For, Stmt, Suite
from compiler.ir.visit import declared, find, map_statements, statements, substitute_all
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.loops.flatten_buffer import FLAT_BUFFERS
from compiler.passes.loops.interleave import expand_buffer
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED
from compiler.passes.split.thread_sync import SHARED_ACCESSES_ORDERED

MAX_PRIVATE_BYTES = 4096  # for one buffer of one work-item; a CPU driver keeps a whole group's on one stack


def _needs_lifting(buffer: Buffer) -> bool:
    count = build.int_value(build.product(buffer.shape, buffer.origin))
    return count is None or (buffer.scope != "shared" and count * buffer.dtype.bytes > MAX_PRIVATE_BYTES)


def _workspaces(function: LoopFunction) -> list[Allocate]:
    inside = tuple(kernels(function.body)) if function.memory is Side.DEVICE else ()
    return [stmt for stmt in find(inside, Allocate) if _needs_lifting(stmt.buffer)]


KERNELS_ALLOCATE_LITTLE = Invariant(
    "a kernel's own arrays are small and of constant size",
    lambda module: next((stmt for function in module.loop_functions() for stmt in _workspaces(function)), None),
    "A kernel cannot allocate memory, and this buffer is too large or of unknown size to be a plain array in it.",
    "had the host allocate it in global memory, with a slice for each work-item or group",
)


@compiler_pass(
    "LiftWorkspaces",
    requires=[THREADS_UNIFIED, FLAT_BUFFERS, SHARED_ACCESSES_ORDERED],
    ensures=[KERNELS_ALLOCATE_LITTLE],
)
def lift_workspaces(module: Module, context: Context) -> Module:
    """Have the host allocate what a kernel cannot.

    A kernel has no `malloc`. Its arrays must have constant sizes, and a work-item's must be small. A scratch buffer
    that is large, or whose size is symbolic, moves out to the host, which allocates one slice of global memory for each
    work-item (or each group, if the buffer was shared).
    """
    return module.map_bodies(lambda function: _lift(function, context))


def _lift(function: LoopFunction, context: Context) -> Suite:
    workspaces = _workspaces(function)
    places = collect_places(function)[1] if workspaces else {}

    def lift(kernel: For) -> Suite:
        own = [stmt for stmt in find(kernel, Allocate) if stmt in workspaces]
        body = map_statements((kernel,), lambda stmt: () if stmt in own else stmt)
        lifted: list[Stmt] = []
        for stmt in own:
            is_shared = stmt.buffer.scope == "shared"
            owners = [loop for loop in launch_nest(kernel) if not is_shared or loop.thread in GROUP_TAGS]
            buffer, body = expand_buffer(body, stmt.buffer, owners, _largest_size(stmt, kernel, places[stmt]))
            lifted.append(stmt.replace(buffer=(in_global := buffer.replace(scope="global"))))
            body = substitute_all(body, {buffer: in_global})
            if is_shared:
                body = map_statements(
                    body, lambda each: each.replace(scope="global") if isinstance(each, Barrier) else each
                )
            context.remark(f"`{buffer.name}` moves from {buffer.scope} memory in the kernel to the host's allocations.")
        return (*lifted, *body)

    return map_kernels(function.body, lift) if workspaces else function.body


def _largest_size(stmt: Allocate, kernel: For, place: Position) -> Expr:
    """In terms that the host knows before the launch."""
    inside = {name for each in statements(kernel) for name in declared(each)}
    size = place.facts.value(place.resolve(stmt.buffer.shape[0]))
    most = place.facts.bound(size, lambda atom: not atom.vars.isdisjoint(inside), upper=True)
    if most is None or any(atom.has_load for atom in size.atoms()):
        raise unsupported(stmt.origin, "a buffer in a kernel whose size is read from memory", "Give it a fixed size.")
    return build.index(most.constant, stmt.origin) if most.constant is not None else most.to_expr(INT64, stmt.origin)
