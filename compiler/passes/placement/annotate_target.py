from __future__ import annotations

from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.libraries.patterns import cover
from compiler.ops.rewrite import callees, map_graph_functions, only_calls
from compiler.passes.base import Context, compiler_pass
from compiler.passes.placement.libraries import requested_library


@compiler_pass("AnnotateTarget")
def annotate_target(module: Module, context: Context) -> Module:
    """Say which library takes each composite.

    A composite is only a shape that was recognised. Here the library is asked whether it can compute that function's
    body, with those types, and if so the function gets the library's name as its `Codegen`. The composite's own name
    counts for nothing, since pasted text may call anything a `clblast.dense`. What gets no mark stays with us.
    """
    library = requested_library(context)
    if library is None:
        return module
    called = {name for function in g.graph_functions(module) if not function.is_group for name in callees(function)}

    def annotate(function: g.GraphFunction) -> g.GraphFunction:
        if not function.composite or function.codegen or function.name not in called:
            return function
        if not isinstance(why := cover(only_calls(function), library.patterns), str):
            return function.replace(codegen=library.name)
        text = f"The body of `{function.name}` matches no pattern of `{library.name}`: {why}."
        context.remark(text, function.origin, declined=True)
        return function

    return map_graph_functions(module, annotate)
