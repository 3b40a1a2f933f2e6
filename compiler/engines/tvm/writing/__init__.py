"""Our parse of a program, as text that a release of TVM reads. Nothing is simplified, so TVM's faults stay in reach."""

from __future__ import annotations

from typing import NamedTuple

from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic
from compiler.engines.tvm.writing.dialect import IMPORTS, TvmDialect
from compiler.engines.tvm.writing.graph import RelaxPrinter
from compiler.engines.tvm.writing.hints import notes_on_lost, without_inner_hints
from compiler.engines.tvm.writing.loops import TirPrinter
from compiler.engines.tvm.writing.operators import in_tvm_operators
from compiler.engines.tvm.writing.structure import in_tvm_structure, mentions_devices
from compiler.ir.dtype import SCALAR_TYPES
from compiler.ir.expr import Expr
from compiler.ir.graph import GraphFunction, graph_functions, leaf_types, module_bindings
from compiler.ir.hints import Hint, Keyword
from compiler.ir.module import Module
from compiler.ir.origin import NOWHERE, unsupported
from compiler.ir.printer.expressions import quoted
from compiler.ir.visit import find
from compiler.ir.writer import Writer


class TvmText(NamedTuple):
    imports: str  # lines of Python that bind the names that the text uses
    text: str  # it ends with the module's class, and names a constant as `constants["NAME"]`
    constants: dict[str, Array]
    notes: list[Diagnostic]  # on what the user wrote and the text lacks


def _refuse_four_bits(module: Module) -> None:
    """TVM packs such tensors two elements to a byte, and its runtime cannot allocate one."""
    variables = [param for function in graph_functions(module) for param in function.params]
    variables += [binding.var for binding in module_bindings(module)]
    found = [(var.origin, leaf.dtype) for var in variables for leaf in leaf_types(var.type)]
    found += [(each.origin, each.dtype) for loops in module.loop_functions() for each in find(loops.body, Expr)]
    found += [(NOWHERE, SCALAR_TYPES[array.dtype.name]) for array in module.constants.values()]
    for origin, dtype in found:
        if dtype.bits == 4:
            raise unsupported(origin, f"{dtype.scalar}, as input to TVM", "Use lowerlab's own engine.")


def write_for_tvm(module: Module, version: str, target: str = "opencl", *, is_rescheduled: bool = False) -> TvmText:
    """`target` is what the program means by the device. What TVM has no words for is an `unsupported` diagnostic."""
    _refuse_four_bits(module)
    dialect, printed = TvmDialect.of(version, target), set[Hint]()
    module = in_tvm_structure(in_tvm_operators(module, dialect), dialect)
    if is_rescheduled:
        module = module.map_loop_functions(without_inner_hints)
    out = Writer()
    unchecked = [each for each in module.hints if isinstance(each, Keyword) and each.name == "check_well_formed"]
    printed.update(unchecked)
    out.line("@I.ir_module(check_well_formed=False)" if unchecked else "@I.ir_module")
    out.line("class Module:")
    with out.indented():
        if mentions_devices(module):
            devices = f'I.vdevice({quoted(dialect.device)}), I.vdevice("llvm")'  # the first is TVM's default
            out.line(f'I.module_global_infos({{"vdevice": [{devices}]}})')
        for function in module.functions.values():
            if isinstance(function, GraphFunction):
                RelaxPrinter(module, dialect, printed).function(function, out)
            else:
                TirPrinter(module, dialect, printed, out).function(module.loop_function(function.name))
            out.line()
    return TvmText(
        IMPORTS, out.listing().text.rstrip() + "\n", dict(module.constants), notes_on_lost(module.hints, printed)
    )
