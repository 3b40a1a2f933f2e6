"""What the reference's pages are filled from. Each public name here is a variable of their templates."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import click

import lowerlab
from compiler.common.record import Record
from compiler.frontends.onnx import contributed
from compiler.frontends.onnx import table as onnx_table
from compiler.frontends.pytorch.operators import table as pytorch_table
from compiler.frontends.relay.operators import table as relay_table
from compiler.ops.table import OPERATORS
from compiler.passes.base import Pass
from compiler.passes.pipeline import PASSES, PHASES
from lowerlab import cli
from tasks.settings import Settings, variable
from web.app import create_app
from web.link_store.store import LinkStore
from web.openapi import show_document
from web.server.static_files import STATIC

Json = dict[str, Any]

with create_app("unix:///unused", LinkStore("memory://unused")).test_request_context():
    api = show_document()

schemas = api["components"]["schemas"]
records = {name: schemas[name] for name in ["Report", *schemas] if name != "Options" and "properties" in schemas[name]}
operators = sorted(f"R.{name}" for name in OPERATORS)
onnx_operators = {name for _, name in onnx_table.CONVERTERS.keys() - contributed.SCHEMAS.keys()}  # type: ignore[attr-defined]
onnx_contributed = {name for _, name in contributed.SCHEMAS}
pytorch_operators = pytorch_table.CONVERTERS.keys() - {"_update"}  # type: ignore[attr-defined]
relay_operators = relay_table.CONVERTERS.keys()  # type: ignore[attr-defined]
phases = PHASES
functions = [each for name in lowerlab.__all__ if inspect.isfunction(each := getattr(lowerlab, name))]
vocabulary = {  # the editor's help
    name: entry for name, entry in json.loads((STATIC / "vocabulary.json").read_text()).items() if "hidden" not in entry
}
docstring = inspect.getdoc


def _commands(parent: click.Context) -> Iterator[Json]:
    assert isinstance(parent.command, click.Group)
    for name, command in parent.command.commands.items():
        context = click.Context(command, parent, name)
        described = {
            "name": context.command_path,
            "usage": " ".join([context.command_path, *command.collect_usage_pieces(context)]),
            "help": inspect.cleandoc(command.help or ""),
            "options": [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)],
        }
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield described
        if isinstance(command, click.Group):
            yield from _commands(context)


commands = list(_commands(click.Context(cli.lowerlab, info_name="lowerlab")))


def relied_on(later: Pass) -> list[str]:
    """The passes that ensure what this one requires."""
    return [name for name, each in PASSES.items() if set(each.ensures) & set(later.requires)]


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: name.strip("_").lower()))


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def setting(name: str) -> str:
    """The first two cells of a row."""
    return f"`{variable(name)}` | {getattr(Settings(), name)}"


def option(name: str) -> str:
    """The first three cells of a row."""
    schema = schemas["Options"]["properties"][name]
    return f"`{name}` | {type_of(schema)} | `{json.dumps(schema['default'])}`"


def type_of(schema: Json) -> str:
    match schema:
        case {"$ref": reference}:
            name = reference.rpartition("/")[2]
            if "enum" in schemas[name]:
                return type_of(schemas[name])
            return f"[{name}]({'options.md' if name == 'Options' else f'report.md#{name.lower()}'})"
        case {"anyOf": choices}:
            return " or ".join(map(type_of, choices))
        case {"enum": values}:
            return ", ".join(f"`{value}`" for value in values)
        case {"const": value}:
            return f"`{value}`"
        case {"items": items}:
            return f"list of {type_of(items)}"
        case {"additionalProperties": dict() as values}:
            return f"map to {type_of(values)}"
        case {"minimum": least, "maximum": most}:
            return f"{least:,.0f} to {most:,.0f}"
    return str(schema.get("type", "any"))


def meaning(record: str, field: str) -> str:
    """A field's description, or else the comment at the end of its line."""
    if description := schemas[record]["properties"][field].get("description"):
        return str(description)
    source = "".join(map(inspect.getsource, _records[record].__mro__[: -len(Record.__mro__)]))
    comment = re.search(rf"^    {field}: .*  # (.*)", source, re.MULTILINE)
    return re.sub(r"\bNone\b", "null", comment[1]) if comment else ""


def _descendants(record: type[Record]) -> dict[str, type[Record]]:
    found = {record.__name__: record}
    for subclass in record.__subclasses__():
        found |= _descendants(subclass)
    return found


_records = _descendants(Record)
