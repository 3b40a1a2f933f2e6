"""The memory that `lowerlab run` takes for a model of 1,000 nodes and 400 MB, in each of the forms that it can have.

Memory is the peak of the sum of proportional set sizes over the command and all its descendants, so a page that two
of them share counts once. It is sampled, and needs Linux.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import TensorProto, helper, numpy_helper

from benchmarks.common import progress
from tasks.sandbox.usage import joint_bytes

MOST_TIMES_ITS_SIZE = 3
LAYERS, WIDTH, ROWS = 200, 720, 16  # a layer has five nodes and 2 MB
_SAMPLE_SECONDS = 0.05


def layered_model(layers: int = LAYERS, width: int = WIDTH) -> onnx.ModelProto:
    """Each layer is `x + tanh(x @ weight + bias) * scale`."""
    random, nodes, stored, x = np.random.default_rng(0), [], [], "x"
    for layer in (f"layers.{number}" for number in range(layers)):
        for name, shape in {"weight": (width, width), "bias": (width,), "scale": (width,)}.items():
            values = random.standard_normal(shape, np.float32) / np.float32(width**0.5)
            stored.append(numpy_helper.from_array(values, f"{layer}.{name}"))
        last = x
        for step, operator, others in [
            ("product", "MatMul", [f"{layer}.weight"]),
            ("biased", "Add", [f"{layer}.bias"]),
            ("squashed", "Tanh", []),
            ("scaled", "Mul", [f"{layer}.scale"]),
            ("sum", "Add", [x]),
        ]:
            nodes.append(helper.make_node(operator, [last, *others], [last := f"{layer}.{step}"], f"/{layer}/{step}"))
        x = last
    first, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (ROWS, width)) for name in ("x", x))
    graph = helper.make_graph(nodes, "layered", [first], [result], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def with_external_data(folder: Path) -> Path:
    onnx.save(layered_model(), path := folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    return path


def in_a_zip(folder: Path) -> Path:
    with tempfile.TemporaryDirectory() as files, zipfile.ZipFile(path := folder / "model.zip", "w") as archive:
        for file in with_external_data(Path(files)).parent.iterdir():
            archive.write(file, file.name, zipfile.ZIP_DEFLATED, compresslevel=1)
    return path


def in_one_file(folder: Path) -> Path:
    onnx.save(layered_model(), path := folder / "model.onnx")
    return path


def from_pytorch(folder: Path) -> Path:
    import torch

    class ResidualLayer(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.linear = torch.nn.Linear(WIDTH, WIDTH, bias=False)
            self.bias, self.scale = (torch.nn.Parameter(torch.randn(WIDTH) / WIDTH**0.5) for _ in range(2))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x + torch.tanh(self.linear(x) + self.bias) * self.scale

    torch.manual_seed(0)
    model = torch.nn.Sequential(*(ResidualLayer() for _ in range(LAYERS)))
    torch.export.save(torch.export.export(model, (torch.randn(ROWS, WIDTH),)), path := folder / "model.pt2")
    return path


FORMS: dict[str, Callable[[Path], Path]] = {
    "external": with_external_data,
    "zip": in_a_zip,
    "onnx": in_one_file,
    "pt2": from_pytorch,
}


def peak_of(model: Path, options: list[str]) -> tuple[int, str]:
    """The bytes, and the reference's verdict."""
    with tempfile.TemporaryFile() as report:
        command = psutil.Popen([sys.executable, "-m", "lowerlab", "run", "--json", model, *options], stdout=report)
        peak = 0
        while command.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, joint_bytes([command.pid, *(each.pid for each in command.children(recursive=True))]))
            time.sleep(_SAMPLE_SECONDS)
        report.seek(0)
        return peak, "failed" if command.returncode else json.load(report)["check"]["verdict"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on to `lowerlab run`.")
    parser.add_argument("--form", choices=FORMS, action="append", help="default: all of them")
    chosen, options = parser.parse_known_args()
    is_met = True
    for form in chosen.form or FORMS:
        progress(f"Making and running `{form}`")
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as maker:  # whose memory is then given back
                model = maker.submit(FORMS[form], Path(folder)).result()
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            peak, verdict = peak_of(model, options)
        print(f"{form}: {size / 2**20:.0f} MB, peak {peak / 2**20:.0f} MB, {peak / size:.2f} times, output {verdict}")
        is_met &= verdict == "matches" and peak <= MOST_TIMES_ITS_SIZE * size
    print(f"At most {MOST_TIMES_ITS_SIZE} times the model's size: {'met' if is_met else 'MISSED'}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
