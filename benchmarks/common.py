"""What `speed` and `latency` share: their options, their models' files, and the account of the machine."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from benchmarks.contenders.process import OURS, OURS_FOR_GPUS, OURS_ON_LLVM, Failed, Process
from compiler.common.arrays import Array


def parse_options(
    description: str | None,
    noun: str,
    choices: Collection[str],
    rounds: int,
    more: Sequence[argparse.ArgumentParser] = (),
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, parents=more)
    parser.add_argument("names", nargs="*", metavar=noun.upper(), help=f"default: all of {', '.join(choices)}")
    parser.add_argument("--device", help="the OpenCL device, as for `lowerlab run`")
    parser.add_argument("--rounds", type=int, default=rounds, help="the fastest counts (default: %(default)s)")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in choices]:
        parser.error(f"unknown {noun}: {', '.join(unknown)}. Choose from {', '.join(choices)}.")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    options.names = options.names or list(choices)
    return options


def save(model: onnx.ModelProto, folder: Path) -> tuple[Path, dict[str, Array]]:
    """The model's file, and standard normal inputs for it, in its order."""
    path = folder / f"{model.graph.name}.onnx"
    onnx.save(model, path)
    generator = np.random.default_rng(0)
    shapes = {each.name: [size.dim_value for size in each.type.tensor_type.shape.dim] for each in model.graph.input}
    return path, {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def describe_setting(processes: Mapping[str, Process]) -> str:
    versions = [
        process.ask("describe") for name, process in processes.items() if name not in (OURS_FOR_GPUS, OURS_ON_LLVM)
    ]
    return f"{os.cpu_count()} logical cores of {processes[OURS].ask('describe_hardware')}.\n{', '.join(versions)}.\n"


def progress(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def run_command(main: Callable[[], None]) -> None:
    try:
        main()
    except Failed as error:
        sys.exit(str(error))
