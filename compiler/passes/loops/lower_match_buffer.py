from __future__ import annotations

from compiler.analysis.accesses import flat_index, through_window
from compiler.ir import build
from compiler.ir.equal import same
from compiler.ir.expr import Buffer, Expr, Load, Pointer, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.node import Node
from compiler.ir.origin import unsupported
from compiler.ir.signature import storage_roots
from compiler.ir.stmt import Allocate, Copy, Let, Stmt, Store, Suite, View, Window
from compiler.ir.visit import Replacement, contains, find, map_nodes, map_statements, statements
from compiler.passes.base import Context, Invariant, compiler_pass


def _aliases(function: LoopFunction) -> dict[Buffer, View | Window]:
    """Every window, and every view of a temporary. A view of a parameter stays until FlattenBuffer."""
    roots, allocated = storage_roots(function.body), {stmt.buffer for stmt in find(function.body, Allocate)}
    return {
        stmt.buffer: stmt
        for stmt in statements(function.body)
        if isinstance(stmt, Window) or (isinstance(stmt, View) and roots[stmt.buffer] in allocated)
    }


NO_ALIASES = Invariant(
    "a temporary has one name",
    lambda module: next((stmt for function in module.loop_functions() for stmt in _aliases(function).values()), None),
    "This buffer is only another name for part of a second one.",
    "rewritten its accesses in terms of the buffer that owns the memory",
)


@compiler_pass("LowerMatchBuffer", ensures=[NO_ALIASES])
def lower_match_buffer(module: Module, context: Context) -> Module:
    """Replace each window and view by the buffer behind it.

    `T.match_buffer` names a tile of a larger buffer, and `T.decl_buffer` gives a temporary a second shape. Neither has
    memory of its own. The passes that move and shrink buffers have to see every access to one, so each access through
    such a name becomes an access to the owner, with the tile's corner added to its indices.
    """
    return module.map_bodies(_lower)


def _lower(function: LoopFunction) -> Suite:
    if not _aliases(function):
        return function.body
    function = function.replace(body=map_statements(function.body, _read_corner_once))
    aliases = _aliases(function)

    def lower(node: Node) -> Replacement:
        if isinstance(node, View) and isinstance(aliases.get(node.base), Window):
            raise unsupported(node.origin, "a view of a `T.match_buffer` window", "Index the window itself.")
        if isinstance(node, View | Window) and node.buffer in aliases:
            return ()
        while isinstance(node, Load | Store | Pointer) and (alias := aliases.get(node.buffer)):
            if not isinstance(node, Pointer):
                indices = (
                    through_window(alias, node.indices) if isinstance(alias, Window) else _reshaped(alias, node.indices)
                )
                node = node.replace(indices=indices)
            elif isinstance(alias, Window):
                raise unsupported(
                    node.origin, "passing a `T.match_buffer` window to a function", "Pass the whole buffer."
                )
            node = node.replace(buffer=alias.base)
        return node

    def keep_name(stmt: Stmt) -> Stmt:
        """A copy is timed under its tensor's name, which the owner of the memory does not have."""
        match stmt:
            case Copy(_, Pointer(source), _, None) if source in aliases:
                return stmt.replace(tensor=source.name)
        return stmt

    return map_nodes(map_statements(function.body, keep_name), lower)


def _read_corner_once(stmt: Stmt) -> Stmt | Suite:
    """A corner that is read from memory must not be read again at each access."""
    if not isinstance(stmt, Window) or not contains(stmt.starts, Load):
        return stmt
    lets = [
        Let(Var("corner", dtype=start.dtype, origin=stmt.origin), start, origin=stmt.origin) for start in stmt.starts
    ]
    return (*lets, stmt.replace(starts=tuple(let.var for let in lets)))


def _reshaped(view: View, indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
    if same(view.buffer.shape, view.base.shape):
        return indices
    position, digits = flat_index(view.buffer, indices), []
    if position.dtype.lanes > 1 and len(view.base.shape) != 1:
        raise unsupported(position.origin, "a vector access through a view of this shape", "Allocate the buffer flat.")
    for size in reversed(view.base.shape[1:]):
        digits.append(build.floormod(position, size))
        position = build.floordiv(position, size)
    return (position, *reversed(digits)) if view.base.shape else ()
