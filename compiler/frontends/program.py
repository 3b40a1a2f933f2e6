"""Reads a submitted program, whose format is told by its content. A reader is imported only once it is needed."""

from __future__ import annotations

from compiler.frontends.model_text import Imported, as_text
from compiler.frontends.onnx.detect import is_onnx
from compiler.frontends.pytorch.detect import is_pytorch
from compiler.frontends.relay.paste import is_relay
from compiler.frontends.text import decode_text
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.module import Module
from compiler.job.arrays import MAX_TENSOR_BYTES, Array, unpack_arrays
from compiler.job.diagnostic import Diagnostic
from compiler.job.submission import Submission


def import_model(submission: Submission, notes: list[Diagnostic]) -> Imported | None:
    """A model as Relax text, which `read_program` can read, and its weights. None if the program is not a model."""
    data = submission.program
    if is_onnx(data):
        from compiler.frontends.onnx.model import import_onnx

        return as_text(import_onnx(data, _inputs(submission), notes), "ONNX", notes)
    if is_pytorch(data):
        from compiler.frontends.pytorch.model import import_pytorch

        return as_text(import_pytorch(data, _inputs(submission), notes), "PyTorch", notes)
    return None


def read_program(submission: Submission, notes: list[Diagnostic] | None = None) -> Module:
    """What the user should know about how it was read is added to `notes`."""
    text, entry = decode_text(submission.program), submission.options.entry
    if is_relay(text):
        from compiler.frontends.relay.module import parse_relay

        return parse_relay(text, entry, [] if notes is None else notes)
    return parse_module(text, entry)


def _inputs(submission: Submission) -> dict[str, Array]:
    return {} if submission.inputs is None else unpack_arrays(submission.inputs, MAX_TENSOR_BYTES)
