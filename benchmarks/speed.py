"""Times each workload through lowerlab and its peers, in interleaved rounds, and checks every output."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import describe_setting, parse_options, progress, run_command, save
from benchmarks.contenders.process import CONTENDERS, OURS_FOR_GPUS, TVM, Process
from benchmarks.results import Target, shown, target_table
from benchmarks.rounds import CPU_RATIOS, Times, against, mean_target, measure, time_table, worst_target
from examples.workloads import WORKLOADS, build

RATIOS = {**CPU_RATIOS, "generic-gpu / TVM": against(OURS_FOR_GPUS, TVM)}


def targets(results: Mapping[str, Times]) -> list[Target]:
    peers, ours, llvm, gpu = RATIOS.items()
    found = [mean_target(*ours, results, 0.95)]
    if resnet := results.get("resnet18"):
        found.append(Target(f"{ours[0]}, resnet18", ours[1](resnet), "at most", 1))
    return [
        *found,
        mean_target(*llvm, results, 1.3),
        mean_target(*peers, results, 0.25),
        worst_target(*peers, results, 1.05),
        mean_target(*gpu, results, 1.2),
    ]


def main() -> None:
    options = parse_options(__doc__, "workload", WORKLOADS, rounds=7)
    results = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        processes = {name: stack.enter_context(Process(name, options.device)) for name in CONTENDERS}
        print(describe_setting(processes), flush=True)
        for name in options.names:
            model, inputs = save(build(name), folder)
            results[name] = measure(processes, dict.fromkeys(processes, model), inputs, options.rounds)
            progress(f"{name}: {', '.join(f'{each} {shown(ms)}' for each, ms in results[name].items())}")
    for table in (time_table("Workload, ms", results, RATIOS), target_table(targets(results))):
        print(table.text(markdown=options.markdown))


if __name__ == "__main__":
    run_command(main)
