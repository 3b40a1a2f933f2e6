"""Checks that need PyTorch itself: live modules, and full-size models in every format."""

import importlib

import numpy as np
import pytest

import lowerlab
from tests.support.oracles import require_oracle
from tests.support.programs import checked_outputs


@pytest.fixture
def torch():
    require_oracle("torch")
    return importlib.import_module("torch")


@pytest.fixture
def model(torch):
    class Gate(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(3, 2)

        def forward(self, X, gate):
            return self.linear(X) - gate

    return Gate().eval()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("kind", ["live", "traced", "exported"])
def test_run_takes_a_model_in_any_state(torch, model, kind, by_name):
    pair = (torch.randn(4, 3, requires_grad=True), torch.randn(4, 2))
    prepare = {"live": lambda model, _: model, "traced": torch.jit.trace, "exported": torch.export.export}[kind]
    inputs = {"gate": pair[1].numpy(), "X": pair[0]} if by_name else pair
    result = lowerlab.run(prepare(model, pair), inputs, repeat=1)
    assert result.report.status == "ok", result
    np.testing.assert_allclose(result.outputs["0"], model(*pair).detach(), atol=1e-5)


def test_one_tensor_is_enough(torch, model):
    x = torch.randn(4, 3)
    np.testing.assert_allclose(lowerlab.run(model.linear, x).outputs["0"], model.linear(x).detach(), atol=1e-5)
    assert lowerlab.compile(model.linear, x).report.status == "ok"


def test_a_live_module_needs_inputs(model):
    with pytest.raises(TypeError, match="example inputs"):
        lowerlab.compile(model)


@pytest.mark.long
@pytest.mark.parametrize("suffix", ["pt2", "pt", "onnx"])
@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "vit", "bert"])
def test_a_full_size_model_matches_pytorch(torch, name, suffix):
    for package in ("transformers", "onnxscript"):
        pytest.importorskip(package, reason=f"needs {package}")
    from tests.support.pytorch_models import model_and_inputs, saved

    model, inputs = model_and_inputs(name)
    with torch.no_grad():
        expected = model(**inputs).numpy()
    outputs = checked_outputs(saved(model, inputs, suffix), {key: each.numpy() for key, each in inputs.items()})
    assert expected.std() > 0.01
    np.testing.assert_allclose(outputs["0"], expected, rtol=0, atol=1e-4 * np.abs(expected).max())
