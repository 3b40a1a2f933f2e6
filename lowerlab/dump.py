"""`lowerlab compile --dump`: every stage and every generated source, a file each."""

from __future__ import annotations

from pathlib import Path

from compiler.job.report import Report
from compiler.job.trace import Trace


def dump(folder: Path, trace: Trace, report: Report) -> int:
    """Write the files and say how many there are."""
    files = {f"{number:02}-{stage.name}.py": trace.text(number) for number, stage in enumerate(trace.stages)}
    sources = {"kernels.cl": report.sources.opencl, "host.ll": report.sources.llvm, "host.s": report.sources.assembly}
    files |= {name: text for name, text in sources.items() if text}
    if report.model:
        files["model.py"] = report.model.text
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return len(files)
