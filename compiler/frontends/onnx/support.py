"""Finds every operator of a model that has no converter, so that one message can list them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from onnx import ModelProto, NodeProto, defs

from compiler.frontends.missing import missing_operators
from compiler.frontends.onnx import schemas
from compiler.frontends.onnx.nodes import local_functions, node_name
from compiler.frontends.onnx.table import find_converter
from compiler.ir.origin import NOWHERE, unsupported

OLDEST_OPSET = 7  # the first with NumPy's broadcasting
_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")


def check_operators(model: ModelProto) -> None:
    opsets, functions, newest = schemas.opsets_of(model.opset_import), local_functions(model), defs.onnx_opset_version()
    if opsets.get("", newest) > newest:
        fix = f"Export the model with an opset from {OLDEST_OPSET} to {newest}."
        raise unsupported(NOWHERE, f"opset {opsets['']}, which is newer than the installed `onnx` package", fix)
    missing: dict[str, list[str]] = {}
    pending, seen = [(model.graph.node, opsets)], set()
    while pending:
        nodes, versions = pending.pop()
        for node in _with_subgraphs(nodes):
            key = (schemas.domain_of(node), node.op_type, node.overload)
            if key not in functions and not _is_supported(node, versions):
                missing.setdefault(".".join(filter(None, key[:2])), []).append(node_name(node))
            elif key in functions and key not in seen:
                seen.add(key)
                pending.append((functions[key].node, opsets | schemas.opsets_of(functions[key].opset_import)))
    if missing:
        fix = "Replace them in the model, or cut it before them with `onnx.utils.extract_model`."
        if not missing.keys().isdisjoint(_RANDOM):
            fix += " Random numbers cannot be checked against a reference: pass them in as an input."
        raise missing_operators("ONNX", missing, fix)


def _is_supported(node: NodeProto, opsets: Mapping[str, int]) -> bool:
    domain = schemas.domain_of(node)
    opset = opsets.get(domain, 0)
    schema = schemas.find_schema(domain, node.op_type, opset)
    if schema is None or node.op_type in _RANDOM:
        return False
    return find_converter(domain, node.op_type, opset) is not None or schemas.is_function(schema)


def _with_subgraphs(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _with_subgraphs(attribute.g.node)
