"""Holds whole models to PyTorch, in both formats, and measures lowerlab beside ONNX Runtime. It downloads weights.

Each measurement has a fresh process and an empty kernel cache. A model is compiled once for all the calls of its task.
"""

from __future__ import annotations

import math
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import describe_setting, parse_options, progress, run_command
from benchmarks.contenders.base import Measured
from benchmarks.contenders.process import ONNX_RUNTIME, OURS, Failed, Process
from benchmarks.model_zoo import MODELS, Exported, export, make
from benchmarks.results import Table, shown
from compiler.common.arrays import Array

QUANTIZED_MARGIN = 1.5  # times ONNX Runtime's own distance from PyTorch. One rounding that flips moves all later ones
HEADER = ["Model", "Runtime", "Verdict", "Error", "Compile (s)", "Run (ms)", "Peak (MB)"]


def error_of(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest difference, as a share of its output's largest element. Integers, such as tokens, must be equal."""

    def share(got: Array, wanted: Array) -> float:
        if got.shape != wanted.shape or (wanted.dtype.kind in "biu" and (got != wanted).any()):
            return math.inf
        got, wanted = got.astype(float), wanted.astype(float)
        return float(np.abs(got - wanted).max(initial=0) / (np.abs(wanted).max(initial=0) or 1))

    return float(np.max(list(map(share, outputs, expected)))) if len(outputs) == len(expected) else math.inf


def measure(runtime: str, model: Path, exported: Exported, device: str | None, rounds: int) -> Measured | None:
    with tempfile.TemporaryDirectory() as caches, Process(runtime, device, Path(caches)) as process:
        try:
            measured: Measured = process.ask("measure", model, exported.task, rounds)
        except Failed as error:
            progress(error)
            return None
    return measured


def rows_for(name: str, device: str | None, rounds: int) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        exported = export(make(name), Path(folder))
        results = {
            f"{OURS}, {form}": measure(OURS, path, exported, device, rounds) for form, path in exported.files.items()
        }
        results[ONNX_RUNTIME] = peer = measure(ONNX_RUNTIME, exported.files["ONNX"], exported, device, rounds)
    tolerance = exported.tolerance
    if exported.is_quantized and peer:
        tolerance = QUANTIZED_MARGIN * error_of(peer.outputs, exported.expected)

    def cells(result: Measured | None) -> list[str]:
        if result is None:
            return ["failed", "", "", "", ""]
        error = error_of(result.outputs, exported.expected)
        figures = (result.compile_seconds, 1000 * result.run_seconds, result.peak_bytes / 2**20)
        return ["matches" if error <= tolerance else "WRONG", f"{error:.1e}", *map(shown, figures)]

    title = name if exported.is_pretrained else f"{name} (random weights)"
    return [[title, runtime, *cells(result)] for runtime, result in results.items()]


def main() -> None:
    options = parse_options(__doc__, "model", MODELS, rounds=3)
    with Process(OURS, options.device) as ours, Process(ONNX_RUNTIME, None) as peer:
        print(describe_setting({OURS: ours, ONNX_RUNTIME: peer}))
    rows: list[list[str]] = []
    for name in options.names:
        own = rows_for(name, options.device, options.rounds)
        progress(Table(HEADER, own).text(markdown=False))
        rows += own
    print(Table(HEADER, rows).text(markdown=options.markdown))
    sys.exit(any(verdict != "matches" for _, runtime, verdict, *_ in rows if runtime != ONNX_RUNTIME))


if __name__ == "__main__":
    run_command(main)
