"""Reads a submitted program, whose format is told by its content. A reader is imported only once it is needed."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import replace

from compiler.common.arrays import unpack_given
from compiler.common.contents import Contents
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.limits import allowed, source_size
from compiler.common.text import text_unless_binary
from compiler.frontends.dump.paste import Dump, is_dump
from compiler.frontends.generated_code import refuse_generated_code
from compiler.frontends.model_text import ImportedModel, as_text
from compiler.frontends.onnx.detect import is_onnx
from compiler.frontends.onnx.paste import find_onnx
from compiler.frontends.pieces import Excerpt, quoted, shown_lines, unframed
from compiler.frontends.pytorch.detect import is_pytorch
from compiler.frontends.relay.paste import DEFINITION, Paste, is_relay
from compiler.frontends.script.follow import read_steps
from compiler.frontends.script.steps import Script
from compiler.frontends.script.targets import is_tvm, read_targets
from compiler.frontends.text import decode_text, ignored_note, naming_curly_quotes
from compiler.frontends.tvmscript.module import parse_module
from compiler.frontends.tvmscript.source import TVMSCRIPT, Source
from compiler.frontends.upload_size import check_size
from compiler.ir.module import Module
from compiler.job.script import ScriptOption
from compiler.job.submission import Submission

_TARGET_WORDS = re.compile(r"(?i)target|tgt|(build|compile|create_executor)\s*\(")
_STEP_WORDS = re.compile(  # a text without any has no need to be parsed a second time
    r"\btransform\b|Schedule|Sequential|pipeline|_pass\b|\bsch\b|get_(s?block|loops)|\)\(|\b(build|compile|lower)\("
    r"|mod(ule)?\d*(\[.*\])? *="
)


def import_model(submission: Submission, notes: list[Diagnostic], used: Set[int] = frozenset()) -> ImportedModel | None:
    """A model as Relax text, which `read_program` can read, and its weights. None if the program is not a model.

    `used` are the lines around the program that `read_script_steps` has taken.
    """
    data = submission.program
    check_size(submission, is_model=is_onnx(data) or is_pytorch(data))
    if (excerpt := _onnx_text(data)) or is_onnx(data):
        from compiler.frontends.onnx.handover import for_another_importer
        from compiler.frontends.onnx.model import import_onnx

        own: list[Diagnostic] = []  # these become comments in the Relax text, where notes on the paste do not belong
        with naming_curly_quotes(data if excerpt else b"", notes) as ignored:
            if excerpt:
                ignored |= shown_lines(text := decode_text(data)) - set(excerpt.lines)
                notes += ignored_note(ignored - used, text)
            data, given = excerpt.text.encode() if excerpt else data, unpack_given(submission.inputs)
            module = import_onnx(data, given, own)
        imported = as_text(module, "ONNX", own)
        notes += own
        if not is_tvm(submission.options):
            return imported
        return replace(imported, onnx=for_another_importer(data, given.keys()))
    if is_pytorch(data):
        from compiler.frontends.pytorch.model import import_pytorch

        return as_text(import_pytorch(data, unpack_given(submission.inputs), notes), "PyTorch", notes)
    return None


def read_program(submission: Submission, notes: list[Diagnostic] | None = None, used: Set[int] = frozenset()) -> Module:
    """What the user should know about how it was read is added to `notes`."""
    text, entry = decode_text(submission.program), submission.options.entry
    notes = [] if notes is None else notes
    with naming_curly_quotes(submission.program, notes) as ignored:
        try:
            if is_dump(text):
                from compiler.frontends.dump.module import parse_dump

                ignored |= shown_lines(text) - set((dump := Dump(text)).lines())
                return parse_dump(dump, entry, notes)
            if not (TVMSCRIPT.search(unframed(text, TVMSCRIPT)) or DEFINITION.search(text)):
                refuse_generated_code(text)
            if is_relay(text):
                from compiler.frontends.relay.module import parse_relay

                ignored |= shown_lines(text) - set(Paste(text).lines())
                return parse_relay(text, entry, notes)
            if excerpt := quoted(text, TVMSCRIPT):
                ignored |= shown_lines(text) - set(excerpt.lines)
            code = excerpt.text if excerpt else text
            return parse_module(code, entry, ignored, notes, with_hints=is_tvm(submission.options))
        finally:
            notes += ignored_note(ignored - used, text)


def read_script(submission: Submission, notes: list[Diagnostic]) -> dict[str, ScriptOption]:
    """The target and the host that the Python around a program names. The program must have been read already."""
    source = _script(submission.program, _TARGET_WORDS)
    return read_targets(source, submission.options, notes) if source else {}


def read_script_steps(submission: Submission) -> Script:
    """The passes and schedules that the Python around a program applies to it."""
    if not _is_text(submission.program) or source_size(submission.program) > allowed("source_kb"):
        return Script()
    if is_dump(decode_text(submission.program)):  # a script beside it printed it, so its steps have been taken
        return Script()
    is_for_tvm = is_tvm(submission.options)
    try:
        source = _script(submission.program, _STEP_WORDS)
    except DiagnosticError:  # reading the program will explain it
        return Script()
    return read_steps(source, decode_text(submission.program), is_for_tvm=is_for_tvm) if source else Script()


def _script(data: Contents, words: re.Pattern[str]) -> Source | None:
    """The Python of a text that has these words."""
    if not _is_text(data) or not words.search(text := decode_text(data)):
        return None
    excerpt = _onnx_text(data)
    paste = None if excerpt else Dump(text) if is_dump(text) else Paste(text) if is_relay(text) else None
    program = excerpt.lines if excerpt else paste.lines() if paste else range(0)
    source = Source(text, None if program else TVMSCRIPT)
    if program and source.skipped and not set(source.skipped).isdisjoint(program):  # it is in no Python string
        lines = ("" if number in program else line for number, line in enumerate(text.split("\n"), 1))
        source = Source("\n".join(lines), None)
    return source


def _onnx_text(data: Contents) -> Excerpt | None:
    if not _is_text(data) or not (excerpt := find_onnx(text := decode_text(data))):
        return None
    return excerpt if is_onnx(data) or not (is_relay(text) or TVMSCRIPT.search(text)) else None


def _is_text(data: Contents) -> bool:
    return not is_pytorch(data) and text_unless_binary(data) is not None
