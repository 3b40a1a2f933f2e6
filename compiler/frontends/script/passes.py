"""Reads the calls that make passes: one pass, a `Sequential`, a pipeline, and the `PassContext` around them."""

from __future__ import annotations

import ast

from compiler.frontends.script import pass_names
from compiler.frontends.script.steps import PassCall
from compiler.frontends.script.values import Member, Passes, Value
from compiler.frontends.tvmscript.source import Source
from compiler.ir.origin import unsupported


def one_pass(call: ast.Call, path: list[str], source: Source) -> Passes:
    name = path[-1]
    if argument := pass_names.foreign_argument(name, call):
        construct = f"the argument `{ast.unparse(argument):.60}` of the pass `{name}`"
        raise unsupported(source.origin(argument), construct, "Leave it out, or delete the pass.")
    return _made(pass_names.RENAMED.get(name, [name]), pass_names.level_of(path), call, source)


def pipeline(call: ast.Call, path: list[str], source: Source) -> Passes:
    given = [ast.unparse(each) for each in (*call.args, *(each.value for each in call.keywords))]
    if path[-1] == "get_default_pipeline" or given not in ([], ["'zero'"]):
        fix = 'Use `get_pipeline("zero")`, list its passes, or delete it: a build call lowers the module anyway.'
        raise unsupported(source.origin(call), "this pipeline of TVM's", fix)
    return _made(pass_names.ZERO_PIPELINE, 0, call, source)


def sequence(call: ast.Call, listed: Value, source: Source) -> Passes:
    if not isinstance(listed, list) or not all(isinstance(each, Passes) for each in listed):
        fix = "List only TVM's own passes, each as a call such as `relax.transform.FuseOps()`."
        raise unsupported(source.origin(call), "what this `Sequential` holds", fix)
    parts = [each for each in listed if isinstance(each, Passes)]
    members = tuple(member._replace(is_in_sequence=True) for part in parts for member in part.members)
    return Passes(members, frozenset([call]).union(*(part.made_at for part in parts)))


def calls_under(passes: Passes, context: ast.Call | None, source: Source) -> list[PassCall]:
    """Those that run, in this `PassContext`."""
    level = pass_names.DEFAULT_LEVEL
    given = [("opt_level", each) for each in context.args] if context else []
    given += [(each.arg or "", each.value) for each in context.keywords] if context else []
    for name, node in given:
        if name == "opt_level" and isinstance(node, ast.Constant) and isinstance(node.value, int):
            level = node.value
        elif name != "instruments" and ast.unparse(node) not in ("None", "[]", "{}"):
            construct = "this setting of a `PassContext` around passes"
            raise unsupported(source.origin(node), construct, "Give it only a literal `opt_level`.")
    return [each.call for each in passes.members if not each.is_in_sequence or each.level <= level]


def _made(names: list[str], level: int, call: ast.Call, source: Source) -> Passes:
    return Passes(tuple(Member(PassCall(name, source.origin(call)), level) for name in names), frozenset([call]))
