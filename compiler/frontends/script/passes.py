"""Reads the calls that make passes: one pass, a `Sequential`, a pipeline, and the `PassContext` around them."""

from __future__ import annotations

import ast

from compiler.frontends.script import pass_names
from compiler.frontends.script.steps import PassCall
from compiler.frontends.script.values import Member, Passes, Value
from compiler.frontends.tvmscript.source import Source
from compiler.ir.origin import Origin, unsupported


def one_pass(call: ast.Call, path: list[str], source: Source) -> Passes:
    name, refusal = path[-1], None
    if argument := pass_names.foreign_argument(name, call):
        construct = f"the argument `{ast.unparse(argument):.60}` of the pass `{name}`"
        refusal = unsupported(source.origin(argument), construct, "Leave it out, or delete the pass.")
    origin, level = source.origin(call), pass_names.level_of(path)
    ours = pass_names.RENAMED.get(name, [name])
    return Passes(tuple(Member(PassCall(each, origin, refusal=refusal), level) for each in ours), frozenset([origin]))


def pipeline(call: ast.Call, path: list[str], source: Source) -> Passes:
    given = [ast.unparse(each) for each in (*call.args, *(each.value for each in call.keywords))]
    if path[-1] == "get_default_pipeline" or given in (["'default'"], ["'default_build'"]):
        return Passes((), frozenset([source.origin(call)]), builds=True)
    if given not in ([], ["'zero'"]):
        fix = 'Use `get_pipeline("zero")`, list its passes, or delete it: a build call lowers the module anyway.'
        raise unsupported(source.origin(call), "this pipeline of TVM's", fix)
    return zero_pipeline(source.origin(call))


def zero_pipeline(origin: Origin) -> Passes:
    return Passes(tuple(Member(PassCall(name, origin)) for name in pass_names.ZERO_PIPELINE), frozenset([origin]))


def sequence(call: ast.Call, listed: Value, source: Source) -> Passes:
    if not isinstance(listed, list) or not all(isinstance(each, Passes) for each in listed):
        fix = "List only TVM's own passes, each as a call such as `relax.transform.FuseOps()`."
        raise unsupported(source.origin(call), "what this `Sequential` holds", fix)
    parts = [each for each in listed if isinstance(each, Passes)]
    members = tuple(member._replace(is_in_sequence=True) for part in parts for member in part.members)
    made_at = frozenset([source.origin(call)]).union(*(part.made_at for part in parts))
    return Passes(members, made_at, builds=any(part.builds for part in parts))


def calls_under(passes: Passes, context: ast.Call | None, source: Source) -> list[PassCall]:
    """Those that run, in this `PassContext`."""
    level = pass_names.DEFAULT_LEVEL
    given: list[tuple[str | None, ast.expr]] = []
    if context and passes.members:
        given += [
            *(("opt_level", each) for each in context.args),
            *((each.arg, each.value) for each in context.keywords),
        ]
    for name, node in given:
        if name == "opt_level" and isinstance(node, ast.Constant) and isinstance(node.value, int):
            level = node.value
        elif name != "instruments" and ast.unparse(node) not in ("None", "[]", "{}"):
            construct = "this setting of a `PassContext` around passes"
            raise unsupported(source.origin(node), construct, "Give it only a literal `opt_level`.")
    return [each.call for each in passes.members if not each.is_in_sequence or each.level <= level]
