"""A model as an engine with an importer of its own is given it."""

from __future__ import annotations

from collections.abc import Set

from compiler.common.arrays import UNNAMED
from compiler.common.contents import Contents
from compiler.frontends.onnx.load import load_model
from compiler.frontends.onnx.model import inputs_meant


def for_another_importer(data: Contents, given: Set[str]) -> bytes | None:
    """An input that is `given` loses its initializer, so that it is a parameter there as it is here.

    None if an array is given for anything else. It replaces a weight of the Relax text, which the model then is not.
    """
    model = load_model(data)
    meant = inputs_meant(model.graph, given)
    if given - {*meant, UNNAMED}:
        return None
    overridden = set(meant.values())
    for tensor in [each for each in model.graph.initializer if each.name in overridden]:
        model.graph.initializer.remove(tensor)
    return bytes(model.SerializeToString())
