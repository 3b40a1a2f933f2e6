from __future__ import annotations

from compiler.analysis.accesses import flat_index
from compiler.analysis.threads import kernels
from compiler.ir import build
from compiler.ir.expr import Buffer, Load, Pointer
from compiler.ir.module import LoopFunction, Module
from compiler.ir.node import Node
from compiler.ir.signature import parameters, storage_roots
from compiler.ir.stmt import Allocate, Store, Suite, View
from compiler.ir.visit import Replacement, map_nodes, statements, walk
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.loops.lower_match_buffer import NO_ALIASES
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS


def _first_unflattened(module: Module) -> Node | None:
    nodes = (node for function in module.loop_functions() for node in walk(function.body))
    return next(
        (node for node in nodes if isinstance(node, Load | Store | Allocate) and len(node.buffer.shape) != 1), None
    )


FLAT_BUFFERS = Invariant(
    "every access has one index",
    _first_unflattened,
    "This buffer does not have exactly one axis, but memory does: a kernel gets only a pointer.",
    "turned each list of indices into one row-major position",
)


def _first_view_in_a_kernel(module: Module) -> Node | None:
    nests = (kernel for function in module.loop_functions() for kernel in kernels(function.body))
    return next((stmt for nest in nests for stmt in statements(nest) if isinstance(stmt, View)), None)


NO_VIEWS_IN_KERNELS = Invariant(
    "no kernel declares a view",
    _first_view_in_a_kernel,
    "This gives a buffer a second name, but a kernel knows each buffer only by its pointer.",
    "made each access to the view one to the buffer under it",
)


@compiler_pass("FlattenBuffer", requires=[NO_ALIASES, NO_BLOCKS], ensures=[FLAT_BUFFERS, NO_VIEWS_IN_KERNELS])
def flatten_buffer(module: Module, context: Context) -> Module:
    """Give every access one index.

    Memory has no rows. Element `[i, j]` of a buffer with 11 columns is element `i * 11 + j` from its start. Temporaries
    simply become flat. Parameters keep their shapes, which the host will check, and are read through flat views.
    """
    return module.map_bodies(_flatten)


def _flatten(function: LoopFunction) -> Suite:
    roots, params = storage_roots(function.body), parameters(function)
    flat: dict[Buffer, Buffer] = {}

    def flattened(buffer: Buffer) -> Buffer:
        if len(buffer.shape) != 1 and buffer not in flat:
            name = f"{buffer.name}_flat" if buffer in params else buffer.name
            flat[buffer] = buffer.replace(name=name, shape=(build.product(buffer.shape, buffer.origin),))
        return flat.get(buffer, buffer)

    def flatten(node: Node) -> Replacement:
        if isinstance(node, View):
            return ()
        if not isinstance(node, Load | Store | Allocate | Pointer):
            return node
        root = roots.get(node.buffer, node.buffer)
        buffer = root if isinstance(node, Pointer) and root in params else flattened(root)
        if buffer is node.buffer:
            return node
        if isinstance(node, Load | Store):
            return node.replace(buffer=buffer, indices=(flat_index(node.buffer, node.indices),))
        return node.replace(buffer=buffer)

    body = map_nodes(function.body, flatten)
    views = (
        View(flat[param], param, origin=param.origin) for param in params if isinstance(param, Buffer) and param in flat
    )
    return (*views, *body)
