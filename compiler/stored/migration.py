"""Brings the trace of a link from release 0.1 up to date, when the link is opened. What is stored never changes.

Such a trace does not say where its functions begin, what each line calls, or which primitive each step of a schedule
is. They are read off its text here, by patterns that fit what that release printed and so never need to change.
"""

from __future__ import annotations

import re
from itertools import takewhile

from compiler.results.report import Sources
from compiler.results.trace import Listing, ScheduleStep, SourceFunction, Trace

_DEFINITIONS = {
    "opencl": re.compile(r"__kernel void (\w+)\("),
    "llvm": re.compile(r'define\b[^@]*@"?([^"(]+)'),
    "assembly": re.compile(r'"?([A-Za-z_][\w.]*)"?:'),
}
_PARAMETER = re.compile(r" +(__global |const \w+ \w+[,)])")
_CALL = re.compile(r'\bModule\.(\w+)(?![\w[])|\bT\.call_packed\("(\w+)"')
_PRIMITIVE = re.compile(r"\bsch\.(\w+)")


def migrated(trace: Trace, sources: Sources) -> Trace:
    if trace.source_functions is not None:
        return trace
    return trace.replace(
        listings=list(map(_with_calls, trace.listings)),
        stages=[stage.replace(steps=list(map(_with_primitive, stage.steps))) for stage in trace.stages],
        source_functions={name: _functions(text, name) for name, text in sources if text},
    )


def _functions(text: str, language: str) -> list[SourceFunction]:
    lines, found = text.splitlines(), []
    for at, line in enumerate(lines):
        if definition := _DEFINITIONS[language].match(line):
            has_comment = at > 0 and lines[at - 1].startswith(";")
            wrapped = takewhile(_PARAMETER.match, (lines[later] for later in range(at + 1, len(lines))))
            found.append(SourceFunction(name=definition[1], line=at - has_comment, signature_lines=1 + len([*wrapped])))
    return found


def _with_calls(listing: Listing) -> Listing:
    found = (["".join(groups) for groups in _CALL.findall(line)] for line in listing.text.split("\n"))
    return listing.replace(calls={at: names for at, names in enumerate(found) if names})


def _with_primitive(step: ScheduleStep) -> ScheduleStep:
    return step.replace(primitive=found[1]) if (found := _PRIMITIVE.search(step.call)) else step
