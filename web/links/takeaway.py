"""A link as text for elsewhere: Markdown for a bug tracker, and the command that runs it."""

from __future__ import annotations

import json
import re
import shlex

from compiler.job.diagnostic import Diagnostic
from compiler.job.link import Link
from compiler.job.text import text_unless_binary

_LONGEST_QUOTE = 8000  # characters; trackers limit a report's length, and the link has the whole text


def command_line(url: str) -> str:
    """The link carries the program, the inputs and the options, so nothing else needs saying."""
    return shlex.join(["lowerlab", "run", url])


def program_text(link: Link) -> str | None:
    """None for a model's binary file."""
    return text_unless_binary(link.part("program") or b"")


def markdown(link: Link, url: str, *, uploaded: bool) -> str:
    report, options = link.report, link.options_to_repeat
    device = f" on {report.device.name} {report.device.driver}".rstrip() if report.device else ""
    blocks = [f"**lowerlab {link.manifest.version}**{device}: `{report.status}`. Every pass is at {url}"]
    if uploaded:
        blocks.append("This result was uploaded in a repro file, and is its author's word.")
    blocks += map(_diagnostic, report.diagnostics)
    if report.status in ("ok", "wrong"):
        blocks.append(f"Reference: {report.check.verdict}. {report.check.reason}")
    if chosen := options.model_dump(exclude_defaults=True, exclude={"schedule", "records"}):
        blocks.append(f"Options: `{json.dumps(chosen)}`")
    for title, text in (("Program", program_text(link)), ("Schedule", options.schedule)):
        if text and len(text) <= _LONGEST_QUOTE:
            blocks += [f"{title}:", _fenced(text, "python")]
    return "\n\n".join([*blocks, "To run it:", _fenced(command_line(url), "sh")]) + "\n"


def _diagnostic(found: Diagnostic) -> str:
    line = f" at {'schedule ' if found.pane == 'schedule' else ''}line {found.line}" if found.line else ""
    in_pass = f" in {found.pass_name}" if found.pass_name else ""
    return f"**{found.severity.capitalize()}** `{found.code}`{line}{in_pass}: {found.message} {found.fix}".rstrip()


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
