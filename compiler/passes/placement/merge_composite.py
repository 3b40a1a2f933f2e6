from __future__ import annotations

from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.libraries.patterns import Match, find_matches, left_out
from compiler.ops.rewrite import NewFunctions, map_bodies, map_graph_functions, only_calls
from compiler.passes.base import Context, compiler_pass
from compiler.passes.graph.outline import outline
from compiler.passes.placement.libraries import requested_library


@compiler_pass("MergeComposite")
def merge_composite(module: Module, context: Context) -> Module:
    """Find the operators that a library can compute in one call.

    A library's routines are coarser than a graph's operators: one `gemm` does a transpose, a matmul and an add. With
    `--offload`, the library lists such patterns, largest first, and each match moves into a function marked
    `Composite`. From now on it counts as one operator. A value in the middle of a pattern will never be written to
    memory, so the pattern does not match if anything else reads that value.
    """
    library = requested_library(context)
    if library is None:
        return module
    new = NewFunctions(module)

    def merge(function: g.GraphFunction) -> g.GraphFunction:
        flat, sizes = only_calls(function), g.size_variables(function)

        def merged(body: g.Body) -> list[g.Binding]:
            matches, misses = find_matches(body, library.patterns)
            _explain(body, matches, misses, library.name, context)
            moved = {member for match in matches for member in match.members}
            calls = {}
            for match in matches:
                name = match.pattern.name
                calls[match.root] = outline(match.members, sizes, new, name.rpartition(".")[2], composite=name)
            return [calls.get(each, each) for each in body.bindings if each in calls or each not in moved]

        changed = flat if function.is_group else map_bodies(flat, merged)
        return function if changed is flat else changed

    module = new.added_to(map_graph_functions(module, merge))
    if not new.functions:
        names = ", ".join(dict.fromkeys(f"`{pattern.name}`" for pattern in library.patterns))
        context.remark(f"Nothing here matches {names}.", declined=True)
    return module


def _explain(body: g.Body, matches: list[Match], misses: list[Match], library: str, context: Context) -> None:
    for binding, why in left_out(body, matches, misses).items():
        if isinstance(binding.value, g.CallOperator):
            context.remark(f"`{binding.var.name}` is not given to `{library}`: {why}.", binding.origin, declined=True)
