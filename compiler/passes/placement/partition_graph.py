from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.ir.printer.expressions import python_names
from compiler.libraries.patterns import may_hide
from compiler.ops.rewrite import NewFunctions, map_bodies, map_graph_functions, only_calls
from compiler.passes.base import Context, compiler_pass
from compiler.passes.graph.outline import outline


@compiler_pass("PartitionGraph")
def partition_graph(module: Module, context: Context) -> Module:
    """Cut the library's share out of the graph, as regions.

    A region is a function marked `Codegen` that holds nothing but composites, and the rest of the compiler sees it as
    one operator. Going from the last call to the first, a composite joins the region that reads its result, if nobody
    else reads it. That rule also keeps out cycles: a value that left a region, passed through one of our kernels and
    came back would make each wait for the other. A region never reaches into or out of a branch.
    """
    libraries = {
        each.name: each.codegen
        for each in g.graph_functions(module)
        if each.composite and each.codegen and each.name != module.entry
    }
    if not libraries:
        return module
    new = NewFunctions(module)

    def partition(function: g.GraphFunction) -> g.GraphFunction:
        if function.is_group:
            return function.replace(codegen=None) if function.name in libraries else function
        sizes = g.size_variables(function)

        def cut_out(members: list[g.Binding]) -> g.Binding:
            if not (library := _library_of(members[0], libraries)):
                return members[0]
            return outline(members, sizes, new, python_names().fresh(f"{library}_region"), codegen=library)

        return map_bodies(only_calls(function), lambda body: map(cut_out, _regions(body, libraries, context)))

    module = map_graph_functions(module, partition)
    others = [each for each in module.functions.values() if each.name != module.entry]
    return module.with_functions([*others, *new.functions, module.functions[module.entry]])


def _library_of(binding: g.Binding, libraries: Mapping[str, str]) -> str | None:
    return libraries.get(binding.value.function) if isinstance(binding.value, g.CallGraph) else None


def _regions(body: g.Body, libraries: Mapping[str, str], context: Context) -> list[list[g.Binding]]:
    """The bindings in groups, each at the place of its last member. One that is no library's is alone in its group."""
    outputs = set(g.variables_read(body.result))
    regions: dict[g.Binding, list[g.Binding]] = {}  # by their last members
    readers: dict[g.GraphVar, set[g.Binding]] = defaultdict(set)  # the last members of the regions that read each

    def obstacle(binding: g.Binding, library: str) -> str:
        if binding.var in outputs:
            return "it is an output"
        if len(readers[binding.var]) != 1:
            names = sorted(f"`{reader.var.name}`" for reader in readers[binding.var])
            return f"{' and '.join(names)} each need it" if names else "nothing reads it"
        (reader,) = readers[binding.var]
        if _library_of(reader, libraries) != library:
            return f"`{reader.var.name}` reads it, and is not computed by `{library}`"
        if not isinstance(binding.var.type, g.TensorType):
            return "it is not one tensor"
        if not may_hide(binding.var, reader.var):
            return f"it is placed on a device, and `{reader.var.name}` is not placed there"
        return ""

    declined = []
    for binding in reversed(body.bindings):
        last, library = binding, _library_of(binding, libraries)
        if library and (why := obstacle(binding, library)):
            declined.append((f"A region of `{library}` ends at `{binding.var.name}`: {why}.", binding.origin))
        elif library:
            (last,) = readers[binding.var]
        regions.setdefault(last, []).append(binding)
        for var in g.variables_read(binding.value):
            readers[var].add(last)
    for text, origin in reversed(declined):
        context.remark(text, origin, declined=True)
    return [members[::-1] for members in reversed(regions.values())]
