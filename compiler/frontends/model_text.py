"""An imported model as Relax text that a person can read and edit, and the weights that the text only names."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic
from compiler.common.number_types import is_float
from compiler.frontends.model_comments import input_comment, node_comment, output_comment, printable
from compiler.ir import graph as g
from compiler.ir.dtype import SCALAR_TYPES
from compiler.ir.module import Blank, Module
from compiler.ir.origin import NOWHERE
from compiler.ir.printer.expressions import python_names
from compiler.ir.printer.graph import is_printed, print_constants, print_graph_function
from compiler.ir.printer.module import print_function
from compiler.ir.writer import Writer
from compiler.ops.table import OPERATORS
from compiler.results.report import Model

_MAX_PRINTED_FLOATS = 8  # more than a few are weights; tables of indices are part of the program
_PLAIN = re.compile(r"[A-Za-z]\w{0,31}")
_NUMBERED = re.compile(r"(getitem|val|lv|input|x)?[\d_]*")  # what exporters call a value that has no name


@dataclass(frozen=True)
class ImportedModel:
    model: Model
    weights: dict[str, Array]
    onnx: bytes | None = None  # the file, as protobuf


def as_text(module: Module, model_format: str, notes: Sequence[Diagnostic]) -> ImportedModel:
    """The functions come first and the constants last, so that the editor opens on what the model does."""
    weights = {name: array for name, array in module.constants.items() if _is_weight(array)}
    lines = [f"# Imported from {model_format}. Edit it freely: the weights are kept, by name.", *_renamed(module)]
    for note in notes:  # they stay true of the text, which may be run long after this report is gone
        lines += [f"# {line}" for line in textwrap.wrap(printable(note.message), 100)]
    lines += ["@I.ir_module", "class Module:"]
    outputs: list[str] = []
    for function in module.functions.values():
        if not isinstance(function, g.GraphFunction):
            lines += [*print_function(function).text.rstrip().split("\n"), ""]
            continue
        spelling = print_graph_function(function, out := Writer(depth=1), _better_names(function))
        lines += [*_with_nodes(out), ""]
        if function.name == module.entry:
            named = zip(module.output_names, g.leaves(function.result), strict=False)
            outputs = [output_comment(name, _name_when_read(leaf, spelling)) for name, leaf in named if name]

    printed = {name: array for name, array in module.constants.items() if name not in weights}
    blanks = {name: Blank(array.shape, SCALAR_TYPES[array.dtype.name], NOWHERE) for name, array in weights.items()}
    constants = Writer(depth=1)
    print_constants(module.replace(constants=printed, blanks={**module.blanks, **blanks}), constants)
    code = "\n".join([*lines, *constants.lines]).rstrip()
    text = "\n".join([code, "", *outputs]).rstrip() + "\n"
    size = sum(array.nbytes for array in weights.values())
    return ImportedModel(Model(format=model_format, text=text, weights=len(weights), weight_bytes=size), weights)


def _name_when_read(value: g.Operand, spelling: Callable[[g.Operand], str]) -> str:
    """What `name_of` will give for it, once the printed text has been parsed."""
    if isinstance(value, g.Item):
        return f"{_name_when_read(value.source, spelling)}_{value.index}"
    return spelling(value) if isinstance(value, g.GraphVar) else g.name_of(value)


def _with_nodes(out: Writer) -> Iterator[str]:
    for line, origin in zip(out.lines, out.origins, strict=True):
        is_frame = line.lstrip().startswith(("@", "def ", "with ", "R.output(", "return "))
        yield line if is_frame else line + node_comment(each for each in origin if isinstance(each, str))


def _better_names(function: g.GraphFunction) -> dict[g.GraphVar, str]:
    """A value is called after its operator, unless it is a node's result and the model has a real name for it."""
    bindings = list(g.all_bindings(function))
    results = {binding.var.name: binding.var for binding in bindings}  # a node's steps share its name
    hints = {}
    for binding in bindings:
        var, value = binding.var, binding.value
        if results[var.name] is not var or _NUMBERED.fullmatch(var.name) or not _PLAIN.fullmatch(var.name):
            hints[var] = OPERATORS[value.operator].short_name if isinstance(value, g.CallOperator) else "value"
    return hints


def _is_weight(array: Array) -> bool:
    return not is_printed(array) or (is_float(array.dtype) and array.size > _MAX_PRINTED_FLOATS)


def _renamed(module: Module) -> list[str]:
    """The inputs whose names Python cannot spell. The printer names parameters first, and in this same way."""
    names = python_names()
    pairs = [(param.name, names.fresh(param.name)) for param in g.graph_function(module, module.entry).params]
    return [input_comment(own, printed) for own, printed in pairs if own != printed]
