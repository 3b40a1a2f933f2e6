"""Refuses a submission that is too large, before anything reads it."""

from __future__ import annotations

from compiler.common import limits
from compiler.common.diagnostic import DiagnosticError
from compiler.job.submission import Submission


def check_size(submission: Submission, *, is_model: bool) -> None:
    """Weights count as a model wherever they stand, and so does the text that a model with weights was imported as."""
    program, smaller = submission.program, "Use a smaller model, or a part of this one"
    if not is_model and submission.constants is None:
        code = limits.source_size(program)
        limits.require("source_kb", "The program's text takes", code, "Submit only the module and what it uses")
    limits.require("model_mb", "The model takes", len(program), smaller)
    if (size := len(submission.options.schedule.encode(errors="replace"))) > limits.allowed("source_kb"):
        refusal = limits.exceeded("source_kb", "The schedule's text takes", size, "Shorten it")
        raise DiagnosticError(refusal.replace(pane="schedule"))
