"""From a file's bytes to a `ModelProto`, whether they are protobuf or ONNX's text syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator

from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from onnx import ModelProto, TensorProto, defs, helper, parser

from compiler.common import limits
from compiler.common.contents import Contents
from compiler.frontends.nesting import check_brackets
from compiler.frontends.onnx.detect import LFS_POINTER, is_onnx_text
from compiler.frontends.onnx.external import ModelFiles
from compiler.frontends.onnx.wire import external_locations, without_large_data
from compiler.frontends.text import decode_text
from compiler.ir.origin import NOWHERE, Origin, fault

_WORD = re.compile(r'"(?:\\.|[^"\\])*"|#.*|(\w+)')


def load_model(data: Contents) -> ModelProto:
    """With all its data in it, as if it had been saved as one file."""
    model, files = open_model(data)
    total = 0
    for tensor in _tensors(model):
        files.move_into(tensor)
        total += tensor.ByteSize()  # many tensors may point at the same data
        limits.require("model_mb", "The model unpacks to", total, "Use a smaller model, or a part of this one")
    return model


def open_model(data: Contents) -> tuple[ModelProto, ModelFiles]:
    """The data of large and external tensors stays where it is, and is read through the files."""
    files = ModelFiles(data)
    return _parse(files), files


def _parse(files: ModelFiles) -> ModelProto:
    data = files.model
    if data[: len(LFS_POINTER)] == LFS_POINTER:
        message = "This file is a Git LFS pointer: it says where a model is stored, but does not hold it."
        raise fault(NOWHERE, "bad-model", message, "Fetch the model with `git lfs pull`, and submit that.")
    if is_onnx_text(data):
        text_model = _parse_text(decode_text(bytes(data)))
        files.require(external_locations(memoryview(text_model.SerializeToString())))
        return text_model
    try:
        model: ModelProto = ModelProto.FromString(without_large_data(data))
        if model.HasField("graph") and model.opset_import:  # a cut between two fields leaves valid protobuf
            _decode_names(model)
            files.require(external_locations(data))
            return model
    except (DecodeError, ValueError):
        pass
    message = f"This file starts like an ONNX model, but is truncated or damaged. It has {len(data):,} bytes."
    raise fault(NOWHERE, "bad-model", message, "Compare its size with the original's, and copy or export it again.")


def _tensors(message: Message) -> Iterator[TensorProto]:
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for each in value if hasattr(value, "extend") else [value]:
                yield from _tensors(each)


def _decode_names(message: Message) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes. Such a name is kept, with its bytes escaped."""
    for field, value in message.ListFields():
        is_list = hasattr(value, "extend")
        if field.type == field.TYPE_MESSAGE:
            for each in value if is_list else [value]:
                _decode_names(each)
        elif field.type == field.TYPE_STRING and is_list:
            if any(isinstance(each, bytes) for each in value):
                value[:] = [each if isinstance(each, str) else each.decode(errors="backslashreplace") for each in value]
        elif field.type == field.TYPE_STRING and isinstance(value, bytes):
            setattr(message, field.name, value.decode(errors="backslashreplace"))


def _parse_text(text: str) -> ModelProto:
    """A text without an `opset_import` is read in the newest opset."""
    check_brackets(text)
    marked = text if text.isascii() else _WORD.sub(_marked_for_quoting, text)
    try:
        model = parser.parse_model(marked.replace("\0", '"'))
    except DecodeError:
        message = "The model's graphs or types nest too deeply: protobuf's nesting depth limit is 100 messages."
        raise fault(NOWHERE, "limit-exceeded", message, "Flatten its branches and loops.") from None
    except (parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        place = re.search(r"line: (\d+) column: (\d+)", said)
        line, column = map(int, place.groups()) if place else (1, 1)
        before = marked.split("\n")[min(line - 1, marked.count("\n"))].encode()[: column - 1]  # the parser counts bytes
        column = len(before.decode(errors="ignore").replace("\0", "")) + 1
        message = f"This cannot be read as ONNX text: {said.strip().splitlines()[-1].rstrip('.')}."
        fix = "Write a graph as `name (float[2, 3] x) => (float[2, 3] y) { y = Relu(x) }`."
        raise fault(Origin.at(line, column), "syntax", message, fix) from None
    if not model.opset_import:
        model.opset_import.append(helper.make_opsetid("", defs.onnx_opset_version()))
    return model


def _marked_for_quoting(word: re.Match[str]) -> str:
    """ONNX's parser takes a name that is not ASCII only in quotes."""
    return f"\0{word[0]}\0" if word[1] and not word[1].isascii() else word[0]
