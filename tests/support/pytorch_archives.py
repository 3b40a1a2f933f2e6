"""The archives that PyTorch saved for the tests, and its own outputs. Reading them needs no PyTorch."""

import io
import zipfile
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "compiler" / "frontends" / "pytorch" / "archives"
FORMS = {"export": ".pt2", "core": ".core.pt2", "trace": ".pt"}


def archive(name):
    return (FOLDER / name).read_bytes()


def inputs_and_outputs(name):
    outputs = dict(np.load(FOLDER / f"{name}.npz"))
    return {key: outputs.pop(key) for key in ("x", "y")}, outputs


def assert_as_in_pytorch(outputs, expected):
    assert outputs.keys() == expected.keys()
    for key, array in expected.items():
        tolerance = 1e-3 if array.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(outputs[key], array, tolerance, 2e-5, err_msg=f"output {key}", strict=True)


def edited(data, ending, change):
    """The archive with the members whose paths end so changed, or left out if `change` gives None."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as new:
        for path in old.namelist():
            content = change(old.read(path)) if path.endswith(ending) else old.read(path)
            if content is not None:
                new.writestr(path, content)
    return stream.getvalue()
