from __future__ import annotations

from compiler.ir.graph import GraphFunction
from compiler.ir.module import Module
from compiler.ops.rewrite import map_graph_functions
from compiler.passes.base import Context, compiler_pass


@compiler_pass("InferType")
def infer_type(module: Module, context: Context) -> Module:
    """Write out the shape and the element type of every value.

    Only a graph's parameters need types: each operator has a rule that gives its result's type from its operands', so a
    matmul of (n, 13) by (13, 17) must be (n, 17). Those rules have already run, line by line, as the program was read,
    which is how a mismatch is caught on the line that causes it. Here their answers appear in the text. They are what
    later passes turn into loop bounds and allocations. A program that TVM printed has them all, and does not change.
    """

    def annotate(function: GraphFunction) -> GraphFunction:
        return function.replace(unannotated=frozenset()) if function.unannotated else function

    return map_graph_functions(module, annotate)
