"""A module as a header and one listing for each function, so that an unchanged function need not be printed again."""

from __future__ import annotations

from compiler.ir.graph import GraphFunction
from compiler.ir.module import Function, LoopFunction, Module
from compiler.ir.printer.graph import print_constants, print_graph_function
from compiler.ir.printer.loops import print_loop_function
from compiler.ir.writer import Writer
from compiler.results.trace import Listing


def print_module(module: Module) -> str:
    return "".join(part.text for part in (print_header(module), *map(print_function, module.functions.values())))


def print_mark(module: Module, stage: str) -> str:
    """The line that makes a compilation of the text resume after `stage`."""
    return f"# lowerlab: stage={stage} entry={module.entry}\n"


def print_header(module: Module) -> Listing:
    out = Writer()
    out.line("@I.ir_module")
    out.line("class Module:")
    with out.indented():
        print_constants(module, out)
    return out.listing()


def print_function(function: Function) -> Listing:
    out = Writer(depth=1)
    if isinstance(function, GraphFunction):
        print_graph_function(function, out)
        out.line()
        return out.listing(function.name)
    assert isinstance(function, LoopFunction)
    print_loop_function(function, out)
    out.line()
    return out.listing(function.name, function.convention.value)
