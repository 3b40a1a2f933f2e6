"""Whatever an import took for granted is checked when the program runs."""

import io

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays
from compiler.compile import compile_request
from compiler.execute import execute
from compiler.job.requests import Run
from compiler.job.submission import Submission
from tests.support.oracles import require_oracle
from tests.support.programs import checked_outputs, machine, run

X = np.arange(6, dtype="float32").reshape(2, 3)
MODELS = {
    "axes": ("int64[1] v", "y = ReduceSum (x, v)", np.int64([0]), np.int64([1])),
    "no axes": ("int64[n] v", "y = ReduceSum (x, v)", np.int64([]), np.int64([1])),
    "a shape": ("int64[2] v", "y = Reshape (x, v)", np.int64([3, 2]), np.int64([3, -2])),
    "a shape of any length": ("int64[n] v", "y = Reshape (x, v)", np.int64([3, 2]), np.int64([6, 1])),
    "a computed axis": ("int64[1] v", "w = Neg (v) y = Unsqueeze (x, w)", np.int64([1]), np.int64([2])),
    "a scalar": ("int64 v", "y = CumSum (x, v)", np.int64(0), np.int64(1)),
    "scales": ("float[2] v", "y = Resize (x, , v)", np.float32([1, 2]), np.float32([1, 2.1])),
}


@pytest.mark.parametrize(("declared", "body", "first", "other"), MODELS.values(), ids=MODELS)
def test_the_text_of_a_model_refuses_another_value(declared, body, first, other):
    model = f'<ir_version: 10, opset_import: ["" : 21]> main (float[2, 3] x, {declared}) => (float[?] y) {{ {body} }}'
    imported = run(model, {"x": X, "v": first})
    text = imported.report.model.text
    np.testing.assert_array_equal(checked_outputs(text, {"x": X, "v": first})["0"], imported.outputs["0"])
    seeded = checked_outputs(text, {"x": X}, dim={"n": first.size} if "[n]" in declared else {})
    np.testing.assert_array_equal(seeded["0"], imported.outputs["0"])
    error = run(text, {"x": X, "v": other}).report.diagnostics[0]
    assert error.code == "assertion-failed" and "the input v must be" in error.message

    unjudged = compile_request(
        Run(Submission(text.encode(), inputs=pack_arrays({"x": X, "v": other})), is_judged=False), machine()
    )
    assert execute(unjudged.bundle, unjudged.report).report.diagnostics[0].code == "assertion-failed"


def exported(forward, example, dynamic_shapes):
    require_oracle("torch")
    import torch

    module = type("Model", (torch.nn.Module,), {"forward": forward})()
    program = torch.export.export(module, (example(torch),), dynamic_shapes=(dynamic_shapes(torch.export.Dim.AUTO),))
    torch.export.save(program, file := io.BytesIO())
    return file.getvalue()


def test_a_guard_on_tensors_in_a_list_is_checked():
    model = exported(
        lambda self, xs: xs[0] * 2 if xs[0].shape[0] > xs[1].shape[0] else xs[1],
        lambda torch: [torch.ones(5), torch.ones(3)],
        lambda auto: [{0: auto}, {0: auto}],
    )
    short, long = np.ones(4, "float32"), np.ones(7, "float32")
    assert checked_outputs(model, {"xs_0": long, "xs_1": short})["0"].tolist() == [2] * 7
    assert run(model, {"xs_0": short, "xs_1": long}).report.diagnostics[0].code == "assertion-failed"


def test_a_guard_that_cannot_be_read_admits_only_the_exported_sizes():
    model = exported(
        lambda self, x: x * 2 if x.shape[0] / x.shape[1] > 1.5 else x,
        lambda torch: torch.ones(9, 2),
        lambda auto: {0: auto, 1: auto},
    )
    assert checked_outputs(model, {"x": np.ones((9, 2), "float32")})["0"].min() == 2
    assert run(model, {"x": np.ones((2, 9), "float32")}).report.diagnostics[0].code == "assertion-failed"
