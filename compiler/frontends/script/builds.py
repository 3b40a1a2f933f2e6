"""What a build call, and the `PassContext` around it, say about passes."""

from __future__ import annotations

import ast

from compiler.frontends.script.steps import PassCall
from compiler.frontends.tvmscript.source import Source
from compiler.ir.origin import unsupported

PIPELINES = ("pipeline", "relax_pipeline", "tir_pipeline")


def passes_turned_off(context: ast.Call | None, source: Source) -> list[PassCall]:
    """A context that adds passes to the build is refused."""
    found = []
    for keyword in context.keywords if context else ():
        texts = [each for each in ast.walk(keyword.value) if isinstance(each, ast.Constant) and type(each.value) is str]
        for text in texts:
            if keyword.arg == "disabled_pass":
                found.append(PassCall(str(text.value).rpartition(".")[2], source.origin(text)))
            elif str(text.value).endswith(".add_lower_pass"):
                raise unsupported(source.origin(text), "adding passes to a build", "Delete this setting.")
    return found


def names_zero_pipeline(node: ast.expr, source: Source) -> bool:
    """For a pipeline that a build is given by name. The default one is the build itself."""
    name = node.value if isinstance(node, ast.Constant) else None
    if name not in (None, "default", "default_build", "zero"):
        raise unsupported(source.origin(node), "this pipeline of TVM's", "Leave the argument out.")
    return name == "zero"
