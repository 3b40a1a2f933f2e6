"""Walking and rebuilding trees. A rebuild returns the very same node wherever nothing below it changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeAlias, TypeVar

from compiler.ir.expr import Binary, Buffer, Expr, FloatConst, IntConst, Load, Pointer, Var
from compiler.ir.node import Node, child_fields, expression_fields
from compiler.ir.stmt import (
    Allocate,
    AllReduce,
    Atomic,
    Block,
    CallFunction,
    For,
    If,
    Init,
    Let,
    Stmt,
    Store,
    SubGroupQuery,
    SubGroupReduce,
    Suite,
    UnpackBuffer,
    UnpackScalar,
    View,
    Window,
)

AnyNode = TypeVar("AnyNode", bound=Node)
AnyStmt = TypeVar("AnyStmt", bound=Stmt)
Tree: TypeAlias = Node | tuple[Node, ...]
Replacement: TypeAlias = Node | tuple[Node, ...]  # a statement may become any number of statements
Substitution: TypeAlias = Mapping[Any, Any]  # variables to expressions, and buffers to buffers

BUFFER_DECLARATIONS = (Allocate, View, Window, UnpackBuffer)
_VAR_DECLARATIONS = (For, Let, UnpackScalar, SubGroupQuery, SubGroupReduce)
_ACCESSES = (Load, Store, Pointer)  # a union would be built anew at each test
LEAVES = frozenset((Var, IntConst, FloatConst))  # these and `Binary` are most of any tree, so walks take them first


def children(node: Node) -> list[Node]:
    return _in_fields(node, child_fields(type(node)))


def _in_fields(node: Node, names: tuple[str, ...]) -> list[Node]:
    found: list[Node] = []
    for name in names:
        child = getattr(node, name)
        if type(child) is tuple:
            found.extend(child)
        elif child is not None:
            found.append(child)
    return found


def walk(tree: Tree) -> Iterator[Node]:
    """Every node, parents first, in the order written."""
    stack = list(reversed(tree)) if isinstance(tree, tuple) else [tree]
    while stack:
        node = stack.pop()
        yield node
        if type(node) not in LEAVES:
            stack += (node.right, node.left) if isinstance(node, Binary) else children(node)[::-1]


def find(tree: Tree, wanted: type[AnyNode]) -> Iterator[AnyNode]:
    nodes = statements(tree) if issubclass(wanted, Stmt) else walk(tree)
    return (node for node in nodes if isinstance(node, wanted))


def contains(tree: Tree, wanted: type[Node]) -> bool:
    nodes = statements(tree) if issubclass(wanted, Stmt) else walk(tree)
    return any(map(isinstance, nodes, repeat(wanted)))


def statements(tree: Tree) -> Iterator[Stmt]:
    """Every statement, parents first. Much quicker than `walk`, since it skips expressions."""
    stack = list(reversed(tree)) if isinstance(tree, tuple) else [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, Stmt):
            yield node
        if type(node) is If:
            stack += node.orelse[::-1]
        stack += getattr(node, "body", ())[::-1]


def suites(node: Node) -> tuple[Suite, ...]:
    if type(node) is If:
        return (node.body, node.orelse)
    body = getattr(node, "body", None)
    return () if body is None else (body,)


def own_expressions(stmt: Stmt) -> tuple[Node, ...]:
    """What a statement evaluates itself, leaving out the statements inside it."""
    return tuple(_in_fields(stmt, expression_fields(type(stmt))))


def used_vars(tree: Tree) -> set[Var]:
    """The variables that a tree reads, those in the shapes of the buffers that it declares included."""
    found: set[Var] = set()
    for node in walk(tree):
        if type(node) is Var:
            found.add(node)
        elif isinstance(node, BUFFER_DECLARATIONS):
            found |= used_vars(node.buffer.shape)
    return found


def mentioned(tree: Tree) -> set[Var | Buffer]:
    """The variables and buffers that a tree uses."""
    found: set[Var | Buffer] = set()
    for node in walk(tree):
        if type(node) is Var:
            found.add(node)
        elif isinstance(node, _ACCESSES):
            found.add(node.buffer)
        elif isinstance(node, BUFFER_DECLARATIONS):
            found |= used_vars(node.buffer.shape)
            found.update([node.base] if isinstance(node, View | Window) else [])
    return found


def written_buffers(tree: Tree) -> set[Buffer]:
    """Those that the tree's own statements change, leaving out what its calls do."""
    return {stmt.buffer for stmt in statements(tree) if isinstance(stmt, Store | Atomic)}


def reduces_atomically(block: Block) -> bool:
    """Whether its updates are safe as they are, so that threads along its reduce axes need not combine anything."""
    return contains(block, Atomic) and not contains(block, Init)


def declared(stmt: Stmt) -> tuple[Var | Buffer, ...]:
    """The names that a statement brings in, for its body or for the rest of its suite."""
    if isinstance(stmt, _VAR_DECLARATIONS):
        return (stmt.var,)
    if isinstance(stmt, (CallFunction, Atomic)) and stmt.var:
        return (stmt.var,)
    if isinstance(stmt, BUFFER_DECLARATIONS):
        return (stmt.buffer,)
    if isinstance(stmt, Block):
        return tuple(axis.var for axis in stmt.axes)
    return stmt.results if isinstance(stmt, AllReduce) else ()


@lru_cache(maxsize=64)
def variables_in(tree: Tree) -> frozenset[Var]:
    """Those that its statements declare."""
    return frozenset([name for stmt in statements(tree) for name in declared(stmt) if isinstance(name, Var)])


def map_children(node: AnyNode, change: Callable[[Any], Any]) -> AnyNode:
    if type(node) in LEAVES:
        return node
    if isinstance(node, Binary):
        return node.with_operands(change(node.left), change(node.right))
    return _map_fields(node, child_fields(type(node)), change)


def map_own_expressions(stmt: AnyStmt, change: Callable[[Any], Replacement]) -> AnyStmt:
    return _map_fields(stmt, expression_fields(type(stmt)), change)


def _map_fields(node: AnyNode, names: tuple[str, ...], change: Callable[[Any], Replacement]) -> AnyNode:
    changes: dict[str, Any] = {}
    for name in names:
        old = getattr(node, name)
        if old is not None:
            new = map_each(old, change) if type(old) is tuple else change(old)
            if new != old:
                changes[name] = new
    return node.replace(**changes) if changes else node


def map_each(nodes: Iterable[AnyNode], change: Callable[[Any], Replacement]) -> tuple[AnyNode, ...]:
    mapped: list[Any] = []
    for node in nodes:
        new = change(node)
        if type(new) is tuple:
            mapped.extend(new)
        else:
            mapped.append(new)
    return tuple(mapped)


def map_suites(stmt: AnyStmt, change: Callable[[Suite], Suite]) -> AnyStmt:
    if isinstance(stmt, If):
        body, orelse = change(stmt.body), change(stmt.orelse)
        return stmt if (body, orelse) == (stmt.body, stmt.orelse) else stmt.replace(body=body, orelse=orelse)
    old = getattr(stmt, "body", None)
    return stmt if old is None or (body := change(old)) == old else stmt.replace(body=body)


def map_statements(suite: Suite, change: Callable[[Stmt], Stmt | Suite]) -> Suite:
    """Offers every statement to `change`, innermost first."""

    def visit(inner: Suite) -> Suite:
        return map_each(inner, lambda stmt: change(map_suites(stmt, visit)))

    return visit(suite)


def replace_statement(suite: Suite, old: Stmt, new: Suite) -> Suite:
    return replace_statements(suite, {old: new})


def replace_statements(suite: Suite, new: Mapping[Stmt, Suite]) -> Suite:
    def visit(inner: Suite) -> Suite:
        return map_each(inner, lambda stmt: new[stmt] if stmt in new else map_suites(stmt, visit))

    return visit(suite)


def map_nodes(nodes: tuple[AnyNode, ...], change: Callable[[Node], Replacement]) -> tuple[AnyNode, ...]:
    """Offers every statement and expression to `change`, innermost first."""

    def visit(node: Node) -> Replacement:
        return change(map_children(node, visit))

    return map_each(nodes, visit)


def substitute(node: AnyNode, mapping: Substitution) -> AnyNode:
    return substitute_all((node,), mapping)[0]


def substitute_all(nodes: tuple[AnyNode, ...], mapping: Substitution, *, fresh: bool = False) -> tuple[AnyNode, ...]:
    """Replaces uses of variables and buffers.

    With `fresh`, everything that the statements declare is declared anew, so the result can stand beside the original.
    """
    known = dict(mapping)

    def visit(node: Any) -> Any:
        if type(node) is Var:
            return known.get(node, node)
        if type(node) is IntConst:
            return node
        if isinstance(node, Binary):
            return node.with_operands(visit(node.left), visit(node.right))
        if isinstance(node, Stmt if fresh else BUFFER_DECLARATIONS):
            node = _redeclare(node, known, visit, fresh)
        node = map_children(node, visit)
        if isinstance(node, _ACCESSES) and node.buffer in known:
            return node.replace(buffer=known[node.buffer])
        if isinstance(node, (View, Window)) and node.base in known:
            return node.replace(base=known[node.base])
        return node

    return map_each(nodes, visit) if known or fresh else nodes


def _redeclare(stmt: Stmt, known: dict[Any, Any], visit: Callable[[Expr], Expr], fresh: bool) -> Stmt:
    """Gives a statement new names where it needs them, and records them in `known`."""
    if isinstance(stmt, BUFFER_DECLARATIONS):
        buffer = known.get(stmt.buffer, stmt.buffer)
        shape = tuple(map(visit, buffer.shape))
        if fresh or shape != buffer.shape:
            buffer = known[stmt.buffer] = buffer.replace(shape=shape)
        return stmt if buffer is stmt.buffer else stmt.replace(buffer=buffer)
    names = declared(stmt) if fresh else ()
    if not names:
        return stmt
    known.update({name: name.replace() for name in names})
    if isinstance(stmt, Block):
        return stmt.replace(axes=tuple(axis.replace(var=known[axis.var]) for axis in stmt.axes))
    if isinstance(stmt, AllReduce):
        return stmt.replace(results=tuple(known[name] for name in names))
    return stmt.replace(var=known[names[0]])
