"""Tells PyTorch's files apart, and imports the two that hold a graph."""

from __future__ import annotations

from collections.abc import Mapping

from compiler.common.arrays import Array
from compiler.common.contents import Contents
from compiler.common.diagnostic import Diagnostic
from compiler.frontends.pytorch.archive import Archive, bad_model, damaged
from compiler.frontends.pytorch.detect import ZIP
from compiler.frontends.pytorch.exported import read_exported
from compiler.frontends.pytorch.graph import Graph
from compiler.frontends.pytorch.pickles import not_a_graph
from compiler.frontends.pytorch.traced import read_traced
from compiler.frontends.pytorch.translate import translate
from compiler.ir.module import Module
from compiler.stored.repro import MANIFEST


def import_pytorch(data: Contents, inputs: Mapping[str, Array], notes: list[Diagnostic]) -> Module:
    """`inputs` give a trace its shapes. What the user should know about the import is added to `notes`."""
    if not data.startswith(ZIP):
        raise not_a_graph(bytes(data))
    try:
        graph = _read(Archive(data), inputs, notes)
    except (LookupError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError, OverflowError) as error:
        raise damaged(
            f"its contents are not as PyTorch writes them ({type(error).__name__}: {error!s:.200})"
        ) from error
    return translate(graph, notes)


def _read(archive: Archive, inputs: Mapping[str, Array], notes: list[Diagnostic]) -> Graph:
    if any(path.endswith("_weights_config.json") for path in archive.members):
        return read_exported(archive, notes)
    if "serialized_exported_program.json" in archive or "data/weights/model.pt" in archive:
        message = "The archive is from an older `torch.export`, which pickled its weights."
        raise bad_model(message, "Export it again with a current PyTorch, or save a `torch.jit.trace` of it.")
    if any(path.startswith("code/") for path in archive.members):
        return read_traced(archive, inputs)
    if "data.pkl" in archive:
        raise not_a_graph(archive.read("data.pkl"))
    if any(path.endswith(MANIFEST) for path in archive.members):
        message = "The file is a repro file, which holds a whole job, and not a program."
        raise bad_model(message, "Open it on the page or with `lowerlab run`, or post it to `/api/v1/links`.")
    held = ", ".join(f"`{path:.60}`" for path in list(archive.members)[:3]) or "nothing"
    raise bad_model(f"The file is a zip archive, but not a whole one of a PyTorch model. It starts with {held}.")
