"""Writes the editor's vocabulary, from the compiler's tables and the help in vocabulary.toml.

The web app may not import the compiler, so it serves this as a file. Run `python -m scripts.vocabulary`.
"""

from __future__ import annotations

import json
import tomllib
from collections.abc import Iterable
from inspect import Parameter
from pathlib import Path
from typing import Any

from compiler.frontends.schedule.methods import Methods
from compiler.frontends.tvmscript.builtins import BINARY_NAMES, BUILTINS
from compiler.frontends.tvmscript.relax_dialects import BEFORE_AND_SINCE
from compiler.frontends.tvmscript.scope import Namespace
from compiler.ir.dtype import BFLOAT16, SCALAR_TYPES, DType
from compiler.ir.intrinsics import INTRINSICS
from compiler.ir.module import Module
from compiler.ops.attributes import disputed_attributes
from compiler.ops.operator import Fusion, Operator
from compiler.ops.operator import Parameter as OperatorParameter
from compiler.ops.table import OPERATORS
from compiler.schedule.workbench import Workbench

HELP = Path(__file__).with_suffix(".toml")
OUTPUT = Path(__file__).parents[1] / "web" / "static" / "vocabulary.json"

_FUSION = {
    Fusion.ELEMENTWISE: "It is elementwise, so it can share a kernel with its neighbours.",
    Fusion.INJECTIVE: "It can be fused into elementwise calls and plain reductions that read it.",
    Fusion.REDUCTION: "It is a reduction: elementwise calls before and after it can share its kernel.",
    Fusion.ANCHOR: "Elementwise calls after it can share its kernel, but not those before.",
    Fusion.OPAQUE: "It is never fused.",
}

# `signature` and `help`; perhaps `example`, and `hidden` for one that is not offered.
Entry = dict[str, Any]


def vocabulary() -> dict[str, Entry]:
    written = tomllib.loads(HELP.read_text())
    helps = {name: text for names, text in written["listed"].items() for name in names.split()}
    for names, text in written["functions"].items():
        helps |= {f"{namespace}.{name}": text for name in names.split() for namespace in "TR"}

    entries = {f"R.{name}": _operator(operator, helps[f"R.{name}"]) for name, operator in OPERATORS.items()}
    for name in BUILTINS.keys() & helps.keys():
        is_unary = name == "T.round" or (name[2:] in INTRINSICS and INTRINSICS[name[2:]].arity == 1)
        entries[name] = {"signature": "(x)" if is_unary else "(a, b)", "help": helps[name]}
    entries |= {f"T.{name}": _type(dtype) for name, dtype in SCALAR_TYPES.items()}
    for name, (signature, text, example) in written["forms"].items():
        entries[name] = {"signature": signature, "help": text, "example": example}
    entries |= {name: {"signature": ".", "help": text} for name, text in written["namespaces"].items()}
    for names, text in (written["retired"] | written["lowered"]).items():
        entries |= {name: {"signature": "", "help": text, "hidden": True} for name in names.split()}

    aliases = {alias: usual for usual, names in written["aliases"].items() for alias in names.split()}
    for name, parameters in Methods(Workbench(Module({}, "")), lambda *_: None).parameters().items():
        if parameters is None:
            text = "A hint or a display, which cannot change a result. lowerlab ignores it."
            entries[f"sch.{name}"] = {"signature": "(...)", "help": text, "hidden": True}
        elif f"sch.{name}" not in aliases:
            text, example = written["schedule"][name]
            entries[f"sch.{name}"] = {"signature": _signature(parameters), "help": text, "example": example}
    for alias, usual in (_built_in_aliases(entries) | aliases).items():
        text = f"Another spelling of `{usual}`. {entries[usual]['help']}"
        entries[alias] = {"signature": "", "help": text, "hidden": True}
    return dict(sorted(entries.items()))


def _operator(operator: Operator, text: str) -> Entry:
    cost = "It is a view of the same memory, and needs no kernel." if operator.is_view else _FUSION[operator.fusion]
    disputed = disputed_attributes(operator.name, {"padding": [1]})  # they show the newest release's default
    newest = {name: BEFORE_AND_SINCE[name][1] for name in disputed}
    parameters = (each._replace(default=newest.get(each.name, each.default)) for each in operator.parameters)
    return {"signature": _signature(parameters), "help": f"{text} {cost}"}


def _type(dtype: DType) -> Entry:
    if dtype.is_bool:
        what = "True or false"
    elif dtype is BFLOAT16:
        what = "The upper half of a float32: the same range, with 8 bits of precision"
    elif dtype.is_float:
        what = f"A floating-point number of {dtype.bits} bits"
    else:
        what = f"An integer from {dtype.lowest:,} to {dtype.highest:,}"
    sizes = " Called with no value, it declares a symbolic size." * (dtype.name in ("int32", "int64"))
    what += ", which can be stored and converted but has no arithmetic" * dtype.is_for_storage
    return {"signature": "(value)", "help": f"{what}. It is a scalar's type, or makes a constant of that type.{sizes}"}


def _built_in_aliases(entries: dict[str, Entry]) -> dict[str, str]:
    """`T.Add` for `T.add`, and `T.f32` for `T.float32`."""
    aliases: dict[str, str] = {}
    for names in BINARY_NAMES.values():
        spellings = [f"T.{name}" for name in names.split()]
        usual = next(name for name in spellings if name in entries)
        aliases |= {name: usual for name in spellings if name not in entries}
    for name, dtype in SCALAR_TYPES.items():
        if Namespace("T").member(short := f"{name[0]}{dtype.bits}").path == f"T.{name}":
            aliases[f"T.{short}"] = f"T.{name}"
    return aliases


def _signature(parameters: Iterable[Parameter | OperatorParameter]) -> str:
    def spelled(each: Parameter | OperatorParameter) -> str:
        if each.default is not Parameter.empty:
            return f"{each.name}={each.default!r}".replace("'", '"')
        return "*" * (each.kind is Parameter.VAR_POSITIONAL) + each.name

    return f"({', '.join(map(spelled, parameters))})"


def as_json() -> str:
    """One name a line, so that a change shows as a small diff."""
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in vocabulary().items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    OUTPUT.write_text(as_json())
