"""Variables that are declared without a value: symbolic sizes, and names that a later line binds."""

from __future__ import annotations

import ast

from compiler.frontends.tvmscript.expressions import read_value
from compiler.frontends.tvmscript.scope import Scope
from compiler.ir.dtype import INT32, DType, find_dtype


def declared_sizes(node: ast.stmt, scope: Scope) -> dict[str, DType]:
    """The variables that a line such as `n, m = T.int64(), T.int64()` declares. Empty for any other line."""
    if not isinstance(node, ast.Assign):
        return {}
    targets, values = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
    found = {
        target.id: dtype
        for target, value in zip(targets, values, strict=False)
        if isinstance(target, ast.Name) and (dtype := _new_variable(value, scope))
    }
    return found if len(found) == len(targets) == len(values) else {}


def _new_variable(node: ast.expr, scope: Scope) -> DType | None:
    path = scope.path(node) or ""
    if not isinstance(node, ast.Call):
        return None
    if path in ("TypeVar", "typing.TypeVar"):
        return find_dtype("int64")
    if path in ("T.var", "T.Var", "T.SizeVar", "tvm.te.var", "tvm.te.size_var"):
        given = [read_value(arg, scope) for arg in (*node.args, *(each.value for each in node.keywords))]
        return next((dtype for value in given if (dtype := find_dtype(str(value)))), INT32)
    return find_dtype(path[2:]) if path.startswith("T.") and not node.args and path != "T.handle" else None
