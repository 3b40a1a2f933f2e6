"""Tells a script's calls apart by their dotted names, with its imports undone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal

from compiler.frontends.script.scopes import as_written
from compiler.frontends.tvmscript.script import is_definition

Kind = Literal["pass", "sequence", "pipeline", "schedule", "context", "build", "wrapper", "other"]

_TVM = {"tvm", "relax", "relay", "tir", "tirx", "s_tir", "transform", "dlight", "dl"}
_HOLD_PASSES = {"transform", "dlight", "dl"}
_BUILDS = {"build", "compile", "lower", "create_executor", "optimize"}
# These give the module that they are given, or read the pasted one.
_WRAPPERS = {"IRModule", "from_expr", "with_attr", "with_attrs", "without_attr", "clone", "copy", "deepcopy", "script"}
_WRAPPERS |= {"detach_params", "fromtext", "parse", "from_source", "from_onnx", "astext", "save_json", "load_json"}
_QUERIES = ("get_block", "get_sblock", "get_loops")  # only a schedule has these


class Calls:
    def __init__(self, tree: ast.Module) -> None:
        self._imports: dict[str, list[str]] = {}
        self._starred: list[str] = []  # a package of passes, all of whose names were imported
        self._own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        for node in ast.walk(tree):
            package = (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else []
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if alias.name == "*" and package[-1] in _HOLD_PASSES:
                    self._starred = package
                elif alias.asname or package:
                    self._imports[alias.asname or alias.name] = package + alias.name.split(".")

    def path(self, node: ast.expr) -> list[str]:
        """It starts with an empty name if what comes before the dots is not a name."""
        match node:
            case ast.Call(ast.Name() | ast.Attribute() as function):
                return self._dotted(function)
        return [""]

    def kind(self, call: ast.Call) -> Kind:
        *package, name = path = self.path(call)
        is_tvms = path[0] in _TVM
        if name == "Schedule" and (is_tvms or not package) and name not in self._own:
            return "schedule"
        if name in ("Sequential", "PassContext") and is_tvms and "transform" in package:
            return "sequence" if name == "Sequential" else "context"
        if is_tvms and name in ("get_pipeline", "zero_pipeline", "get_default_pipeline"):
            return "pipeline"
        if is_tvms and package and package[-1] in _HOLD_PASSES and name[:1].isupper():
            return "pass"
        if name in _BUILDS and (is_tvms or not package):
            return "build"
        return "wrapper" if name in _WRAPPERS else "other"

    def _dotted(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Name(name) if name in self._imports:
                return self._imports[name]
            case ast.Name(name):
                return [*self._starred, name] if name[0].isupper() and name not in self._own else [name]
            case ast.Attribute(owner, name):
                return [*self._dotted(owner), name]
        return [""]


def calls_in(node: ast.AST) -> Iterator[ast.Call]:
    """Those outside the program itself."""
    pending = [node]
    for each in pending:
        if isinstance(each, ast.Call):
            yield each
        if not (isinstance(each, ast.stmt) and is_definition(each)):
            pending += ast.iter_child_nodes(each)


def schedules_asked(node: ast.AST) -> Iterator[ast.expr]:
    """Whatever is used as a schedule there, going by its methods or by the usual name."""
    for call in calls_in(node):
        match call.func:
            case ast.Attribute(owner, method) if method in _QUERIES:
                yield owner
            case ast.Attribute(ast.Name(name) as owner, method) if as_written(name) == "sch" and method != "show":
                yield owner
