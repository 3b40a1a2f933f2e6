"""Has PyTorch write the archives that the tests read: `python -m tests.support.save_pytorch_archives`.

Each is compressed afterwards and loses its debug records, which hold the paths of the machine that made it.
"""

import io
import pickle
import warnings
import zipfile

import numpy as np
import torch
from torch import nn
from torch.export import Dim

from tests.support.pytorch_archives import FOLDER, FORMS
from tests.support.pytorch_cases import CASES, Program, cnn, model_and_inputs, outputs_of, saved


def write(name, data):
    if not zipfile.is_zipfile(io.BytesIO(data)):
        (FOLDER / name).write_bytes(data)
        return
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(FOLDER / name, "w") as new:
        for path in old.namelist():
            if not path.endswith((".debug_pkl", "serialization_id")):
                new.writestr(zipfile.ZipInfo(path), old.read(path), zipfile.ZIP_DEFLATED)


def write_values(name, model, inputs):
    outputs = {str(place): each for place, each in enumerate(outputs_of(model, inputs))}
    np.savez_compressed(FOLDER / f"{name}.npz", x=inputs[0].numpy(), y=inputs[1].numpy(), **outputs)


def written(save, value, **options):
    stream = io.BytesIO()
    save(value, stream, **options)
    return stream.getvalue()


def dynamic(x, y, linear):
    rows = x.shape[0]
    joined = torch.cat([linear(x), y[:, :3]])
    joined[1:, 0] = 2
    return joined, x.view(rows * 2, -1).softmax(0) * rows**0.5, torch.arange(rows) + rows, x[-1], y[: y.shape[0] // 2]


def choice(x, y, linear):
    chosen = torch.cond(x.sum() > 0, lambda x: (linear(x), x.sin()), lambda x: (x[:, :3] * 2, x.cos()), (x,))
    return *chosen, torch.cond(x.shape[0] > 3, lambda y: y + 1, lambda y: y - 1, (y,))


def unsure_alias(x, y):
    doubled = x * 2
    doubled.reshape(-1).relu_()
    return doubled


class Stateful(nn.Module):
    """Its tensors are a strided view, a tied pair, a plain attribute and a buffer that it changes."""

    def __init__(self):
        super().__init__()
        self.register_buffer("strided", torch.randn(8, 9).t()[1:7, ::2].t(), persistent=False)
        self.register_buffer("calls", torch.zeros(1))
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight, self.plain = self.first.weight, torch.randn(6)

    def forward(self, x, y):
        self.calls += 1
        with torch.no_grad():
            shift = self.second(y) * self.strided
        return self.first(x) + shift + self.plain + self.calls


class Branching(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x
        return -x


def write_tunable_cnn():
    """Its convolutions are just large enough to have schedules to choose from."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8)]
    layers += [nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)]
    model, inputs = Program(cnn, layers).eval(), (torch.randn(1, 3, 16, 16), torch.randn(1))
    write_values("tunable_cnn", model, inputs)
    write("tunable_cnn.pt", saved(model, inputs, "trace"))


def main():
    FOLDER.mkdir(exist_ok=True)
    write_tunable_cnn()
    for name in CASES:
        write_values(name, *model_and_inputs(name))
        for form, suffix in FORMS.items():
            write(name + suffix, saved(*model_and_inputs(name), form))

    def stateful():
        torch.manual_seed(0)
        return Stateful().eval(), (torch.randn(4, 6), torch.randn(4, 6))

    write_values("stateful", *stateful())
    pair = stateful()[1]
    for form, suffix in FORMS.items():
        model = stateful()[0]
        if form == "trace":  # tracing runs the model, which counts as a call
            model.calls -= 1
        write(f"stateful{suffix}", saved(model, pair, form))

    sizes = ({0: Dim("rows", max=16)}, {0: Dim.DYNAMIC})
    for function in (dynamic, choice):
        model, name = Program(function, [nn.Linear(6, 3)]).eval(), function.__name__
        write_values(name, model, (torch.randn(7, 6).abs(), torch.randn(5, 6)))
        write_values(f"{name}.other", model, (-torch.randn(3, 6).abs(), torch.randn(8, 6)))
        for form in ("export", "core"):
            write(name + FORMS[form], saved(model, (torch.randn(4, 6), torch.randn(6, 6)), form, sizes))

    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 2)
    ragged = Program(lambda x, y, layers: layers(x, src_key_padding_mask=y > 0), [encoder]).eval()
    padded = torch.randn(2, 4, 6), torch.tensor([[0, 0, 0, 1], [0, 0, 1, 1]])
    write_values("ragged", ragged, padded)
    write("ragged.pt", saved(ragged, padded, "trace"))

    refused = {
        "unknown_operators": Program(lambda x, y: (x.lgamma().lgamma(), y.nonzero()), []),
        "unsure_alias": Program(unsure_alias, []),
        "training": Program(lambda x, y, dropout: dropout(x), [nn.Dropout()]),
    }
    for name, model in refused.items():
        for form in ("export", "trace"):
            write(name + FORMS[form], saved(model, pair, form))
    linear = nn.Linear(2, 2)
    for name, value in {"state_dict": linear.state_dict(), "module": linear}.items():
        write(f"{name}.pth", written(torch.save, value))
    write("state_dict.legacy.pth", written(torch.save, linear.state_dict(), _use_new_zipfile_serialization=False))
    write("module.pickle", pickle.dumps(linear))
    write("branching.pt", written(torch.jit.save, torch.jit.script(Branching())))
    write("scripted.pt", written(torch.jit.save, torch.jit.script(linear)))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
