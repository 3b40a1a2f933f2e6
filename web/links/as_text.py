"""A link as text for elsewhere: Markdown for a bug tracker, and the command that runs it."""

from __future__ import annotations

import json
import shlex

from compiler.common.diagnostic import Diagnostic
from compiler.common.text import text_unless_binary
from compiler.stored.link import Link
from web.links.markdown import code, fenced, prose

_LONGEST_QUOTE = 8000  # characters; trackers limit a report's length, and the link has the whole text


def command_line(url: str) -> str:
    """The link carries the program, the inputs and the options, so nothing else needs saying."""
    return shlex.join(["lowerlab", "run", url])


def program_text(link: Link) -> str | None:
    """None for a model's binary file."""
    return text_unless_binary(link.part("program") or b"")


def markdown(link: Link, url: str, *, uploaded: bool) -> str:
    """Any field of an uploaded link may hold any text, so none goes in as it is."""
    report, options = link.report, link.options_to_repeat
    device = f" on {prose(f'{report.device.name} {report.device.driver}')}" if report.device else ""
    title = f"lowerlab {prose(link.manifest.version)}".rstrip()
    blocks = [f"**{title}**{device}: {code(report.status)}. Every pass is at {url}"]
    if uploaded:
        blocks.append("This result was uploaded in a repro file, and is its author's word.")
    blocks += map(_diagnostic, report.diagnostics)
    if report.status in ("ok", "wrong"):
        blocks.append(f"Reference: {prose(f'{report.check.verdict}. {report.check.reason}')}")
    if chosen := options.model_dump(exclude_defaults=True, exclude={"schedule", "records"}):
        blocks.append(f"Options: {code(json.dumps(chosen))}")
    for title, text in (("Program", program_text(link)), ("Schedule", options.schedule)):
        if text and len(text) <= _LONGEST_QUOTE:
            blocks += [f"{title}:", fenced(text, "python")]
    return "\n\n".join([*blocks, "To run it:", fenced(command_line(url), "sh")]) + "\n"


def _diagnostic(found: Diagnostic) -> str:
    line = f" at {'schedule ' if found.pane == 'schedule' else ''}line {found.line}" if found.line else ""
    in_pass = f" in {prose(found.pass_name)}" if found.pass_name else ""
    heading = f"**{found.severity.capitalize()}** {code(found.code)}{line}{in_pass}"
    return f"{heading}: {prose(found.message)} {prose(found.fix)}".rstrip()
