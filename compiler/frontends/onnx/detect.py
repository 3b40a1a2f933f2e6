"""Tells an ONNX model by its first bytes, without loading the `onnx` package."""

from __future__ import annotations

import re

from compiler.common.contents import Contents
from compiler.frontends.onnx.zipped import is_zipped_onnx

LFS_POINTER = b"version https://git-lfs"

# A model starts with field 1, its IR version, and goes on with a later field. No text starts with a backspace.
_BINARY = re.compile(rb"\x08[\x01-\x7f]")
_COMMENTS = rb"(?:\xef\xbb\xbf)?(?>(?:\s|#[^\n]*\n)*)"
_HEADER = rb"<\s*(?:ir_version|opset_import|producer_name|producer_version|domain|model_version|doc_string)\s*:"
_GRAPH = rb"[\w\"]+\s*\([^()]*\)\s*=>\s*\("
_TEXT = re.compile(_COMMENTS + b"(?:" + _HEADER + b"|" + _GRAPH + b")")


def is_onnx_text(data: Contents | memoryview) -> bool:
    return bool(_TEXT.match(data))


def is_onnx_binary(data: Contents) -> bool:
    return bool(_BINARY.match(data))


def is_onnx(data: Contents) -> bool:
    """True also of a truncated model, and of the pointer that Git LFS leaves for one: the importer explains those."""
    return is_onnx_binary(data) or data.startswith(LFS_POINTER) or is_onnx_text(data) or is_zipped_onnx(data)
