"""Times models of shapes that are drawn anew on each run, so that no rule can be fitted to them."""

from __future__ import annotations

import argparse
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx

from benchmarks.common import describe_setting, parse_options, progress, run_command, save
from benchmarks.contenders.process import ONNX_RUNTIME, OURS, OURS_ON_LLVM, TINYGRAD, TVM, Process
from benchmarks.results import Target, shown, target_table
from benchmarks.rounds import CPU_RATIOS, Times, mean_target, measure, time_table, worst_target
from benchmarks.shapes import KINDS, draw_models

PEERS = (TINYGRAD, TVM)  # they are given every size, since their contenders compile for one shape


def targets(results: Mapping[str, Times]) -> list[Target]:
    """ONNX Runtime is very slow on a few shapes, which flatters a mean. So the median is held to the same target."""
    peers, ours, llvm = CPU_RATIOS.items()
    median = float(np.median(list(map(ours[1], results.values()))))
    return [
        mean_target(*ours, results, 1.15),
        Target(f"{ours[0]}, median", median, "at most", 1.15),
        worst_target(*ours, results, 2),
        mean_target(*llvm, results, 1.3),
        worst_target(*peers, results, 1.05),
    ]


def main() -> None:
    more = argparse.ArgumentParser(add_help=False)
    more.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")
    more.add_argument("--each", type=int, default=3, choices=range(1, 100), metavar="N", help="models of each kind")
    options, results = parse_options(__doc__, "kind", KINDS, rounds=3, more=[more]), {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        names = (OURS, OURS_ON_LLVM, *PEERS, ONNX_RUNTIME)
        processes = {name: stack.enter_context(Process(name, options.device)) for name in names}
        print(f"{describe_setting(processes)}To draw the same shapes again, use `--seed {options.seed}`.\n", flush=True)
        for title, drawn in draw_models(options.names, options.each, options.seed):
            fixed, inputs = save(drawn.model, folder)
            onnx.save(drawn.with_open_sizes(), as_drawn := folder / "open.onnx")
            models = {name: fixed if name in PEERS else as_drawn for name in processes}
            results[title] = measure(processes, models, inputs, options.rounds)
            progress(f"{title}: {', '.join(f'{each} {shown(ms)}' for each, ms in results[title].items())}")
    for table in (time_table("Model, ms", results, CPU_RATIOS), target_table(targets(results))):
        print(table.text(markdown=options.markdown))


if __name__ == "__main__":
    run_command(main)
