"""Archives that PyTorch saved give PyTorch's outputs."""

import numpy as np
import pytest

from compiler.frontends.model_text import as_text
from compiler.frontends.pytorch.model import import_pytorch
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.graph import all_bindings, graph_function
from compiler.reference.evaluate import evaluate
from tests.support.programs import checked_outputs, run
from tests.support.pytorch_archives import FOLDER, FORMS, archive, assert_as_in_pytorch, edited, inputs_and_outputs

WITH_OUTPUTS = sorted(
    path.name for path in FOLDER.glob("*.pt*") if (FOLDER / f"{path.name.split('.')[0]}.npz").exists()
)
ON_THE_DEVICE_IN_CI = ["cnn.pt2", "cnn.pt", "choice.pt2"]


def evaluated(data, inputs):
    """By way of the text that the editor shows."""
    module = import_pytorch(data, inputs, [])
    parsed = parse_module(as_text(module, "PyTorch", []).model.text, None)
    return evaluate(parsed.replace(constants=module.constants, blanks={}), inputs)


@pytest.mark.parametrize("name", WITH_OUTPUTS)
def test_the_imported_text_means_what_pytorch_computed(name):
    inputs, expected = inputs_and_outputs(name.split(".")[0])
    assert_as_in_pytorch(evaluated(archive(name), inputs), expected)


@pytest.mark.parametrize(
    "name",
    [name if name in ON_THE_DEVICE_IN_CI else pytest.param(name, marks=pytest.mark.long) for name in WITH_OUTPUTS],
)
def test_the_kernels_compute_what_pytorch_computed(name):
    inputs, expected = inputs_and_outputs(name.split(".")[0])
    assert_as_in_pytorch(checked_outputs(archive(name), inputs), expected)


@pytest.mark.parametrize("name", ["dynamic", "choice"])
def test_one_export_serves_other_sizes_and_the_other_branch(name):
    inputs, expected = inputs_and_outputs(f"{name}.other")
    assert_as_in_pytorch(evaluated(archive(f"{name}.pt2"), inputs), expected)


def test_a_size_beyond_the_exported_range_stops_the_program():
    inputs = {"x": np.ones((17, 6), "float32"), "y": np.ones((4, 6), "float32")}
    (found,) = run(archive("dynamic.pt2"), inputs, target="llvm").report.diagnostics
    assert (found.code, "x_0 <= 16" in found.message) == ("assertion-failed", True)


def test_a_trace_takes_the_shapes_of_the_given_inputs():
    inputs, expected = inputs_and_outputs("cnn")
    outputs = evaluated(archive("cnn.pt"), inputs | {"x": inputs["x"][:1]})
    assert_as_in_pytorch(outputs, {"0": expected["0"][:1]})


def test_a_trace_without_recorded_inputs_runs_on_the_given_ones():
    inputs, expected = inputs_and_outputs("cnn")
    assert_as_in_pytorch(evaluated(edited(archive("cnn.pt"), "traced_inputs.pkl", lambda _: None), inputs), expected)


@pytest.mark.parametrize("suffix", FORMS.values())
def test_weights_keep_their_names_and_bindings_know_their_layers(suffix):
    module = import_pytorch(archive(f"cnn{suffix}"), {}, [])
    assert {"layers_0_weight", "layers_1_running_var", "layers_6_bias"} <= module.constants.keys()
    assert "layers_1_num_batches_tracked" not in module.constants
    bindings = list(all_bindings(graph_function(module, "main")))
    assert all(len(binding.origin.nodes) == 1 for binding in bindings)
    assert bindings[0].origin.nodes[0].startswith("layers.0/conv")


@pytest.mark.parametrize("suffix", FORMS.values())
def test_a_changed_buffer_gets_a_note(suffix):
    notes = []
    import_pytorch(archive(f"stateful{suffix}"), {}, notes)
    assert [(note.code, "`calls`" in note.message) for note in notes] == [("model-assumption", True)]
