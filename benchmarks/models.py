"""Holds whole models to PyTorch, in both formats, and measures lowerlab beside ONNX Runtime. It downloads weights.

Each measurement has a fresh process and an empty kernel cache. A model is compiled once for all the calls of its task.
"""

from __future__ import annotations

import math
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import describe_setting, parse_options, progress, run_command
from benchmarks.contenders.base import Measured
from benchmarks.contenders.process import ONNX_RUNTIME, OURS, OURS_ON_LLVM, Failed, Process
from benchmarks.model_zoo import MODELS, Exported, export, make
from benchmarks.results import Figure, Table, Target, shown, target_table
from benchmarks.rounds import Times, against, mean_target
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


class Findings(NamedTuple):
    rows: list[list[str]]
    times: dict[str, Figure]  # of the ONNX file. A model that ONNX Runtime cannot run has none


def findings_for(name: str, device: str | None, rounds: int) -> Findings:
    with tempfile.TemporaryDirectory() as folder:
        exported = export(make(name), Path(folder))
        results = {
            f"{OURS}, {form}": measure(OURS, path, exported, device, rounds) for form, path in exported.files.items()
        }
        results[OURS_ON_LLVM] = measure(OURS_ON_LLVM, exported.files["ONNX"], exported, device, rounds)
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
    rows = [[title, runtime, *cells(result)] for runtime, result in results.items()]
    verdicts = {runtime: verdict for _, runtime, verdict, *_ in rows}
    compared = {OURS: f"{OURS}, ONNX", OURS_ON_LLVM: OURS_ON_LLVM, ONNX_RUNTIME: ONNX_RUNTIME} if peer else {}
    times: dict[str, Figure] = {
        contender: result.run_seconds if (result := results[runtime]) and verdicts[runtime] == "matches" else "WRONG"
        for contender, runtime in compared.items()
    }
    return Findings(rows, times)


def targets(times: Mapping[str, Times]) -> list[Target]:
    """The target is for the mean. Each model is held to it too, to show which are to blame."""
    ours, llvm = against(OURS, ONNX_RUNTIME), against(OURS_ON_LLVM, ONNX_RUNTIME)
    return [
        *(Target(f"lowerlab / ONNX Runtime, {name}", ours(each), "at most", 1.3) for name, each in times.items()),
        mean_target("lowerlab / ONNX Runtime", ours, times, 1.3),
        mean_target("llvm / ONNX Runtime", llvm, times, 1.3),
    ]


def main() -> None:
    options = parse_options(__doc__, "model", MODELS, rounds=3)
    with Process(OURS, options.device) as ours, Process(ONNX_RUNTIME, None) as peer:
        print(describe_setting({OURS: ours, ONNX_RUNTIME: peer}))
    found = {}
    for name in options.names:
        found[name] = findings_for(name, options.device, options.rounds)
        progress(Table(HEADER, found[name].rows).text(markdown=False))
    rows = [row for each in found.values() for row in each.rows]
    print(Table(HEADER, rows).text(markdown=options.markdown))
    if times := {name: each.times for name, each in found.items() if each.times}:
        print(target_table(targets(times)).text(markdown=options.markdown))
    sys.exit(any(verdict != "matches" for _, runtime, verdict, *_ in rows if runtime != ONNX_RUNTIME))


if __name__ == "__main__":
    run_command(main)
