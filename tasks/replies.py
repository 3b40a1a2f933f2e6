"""What a worker takes from the reply of a child that has run a user's code, and so may say anything."""

from __future__ import annotations

from compiler.common.files import is_uncompressed
from compiler.results.report import Report

_LEARNT_BY_RUNNING = ("status", "diagnostics", "device", "check", "outputs", "timings", "timeline")


def report_of_run(compiled: Report, reply: dict[str, bytes]) -> Report:
    """The sources and the passes stay the compiler's. Raises ValueError."""
    claimed = Report.model_validate_json(reply.get("report", b""))
    return compiled.replace(**{field: getattr(claimed, field) for field in _LEARNT_BY_RUNNING})


def outputs_of_run(reply: dict[str, bytes]) -> bytes | None:
    """The web process will unpack them, so they must be no larger unpacked. Raises ValueError."""
    if (outputs := reply.get("outputs")) is not None and not is_uncompressed(outputs):
        raise ValueError("the outputs are compressed, or not an archive")
    return outputs
