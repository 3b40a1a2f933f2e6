"""Finds the converter of an operator. Every file in `operators/` is a family of them."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from compiler.frontends.onnx import operators
from compiler.frontends.onnx.contributed import SCHEMAS, ContributedSchema
from compiler.frontends.onnx.converter import CONVERTERS

for _family in pkgutil.iter_modules(operators.__path__):
    importlib.import_module(f"{operators.__name__}.{_family.name}")


def find_converter(domain: str, op_type: str, opset: int) -> Callable[..., Any] | None:
    for convert, since, until in CONVERTERS.get((domain, op_type), []):
        if since <= opset and (until is None or opset < until):
            return convert
    return None


def find_contributed_schema(domain: str, op_type: str) -> ContributedSchema | None:
    return SCHEMAS.get((domain, op_type))
