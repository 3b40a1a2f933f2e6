"""A model goes through the compiler as Relax text, which keeps its nodes, its inputs' names and its weights."""

import io

import numpy as np
import pytest

from compiler.compile import compile_request
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from tests.support.programs import checked_outputs, compiled, machine, run
from tests.support.small_model import BIAS, LOGITS, WEIGHT, X, classifier, top_five

MODEL = classifier().SerializeToString()
WEIGHTS = {"fc_weight": WEIGHT, "fc_bias": BIAS}


def with_npy(program, array):
    np.save(stream := io.BytesIO(), array)
    return compile_request(Run(Submission(program, Options(target="llvm"), stream.getvalue())), machine())


def test_the_text_names_its_nodes_and_its_weights():
    model = compiled(MODEL).report.model
    assert '  matmul = R.matmul(input_1, Module.constants["fc_weight"])  # node: /fc/MatMul\n' in model.text
    assert 'I.constant("fc_bias", shape=(12,), dtype="float32")' in model.text
    assert "stage=" not in model.text
    assert (model.format, model.weights, model.weight_bytes) == ("ONNX", 2, WEIGHT.nbytes + BIAS.nbytes)


def test_a_kernel_knows_its_lines_and_nodes_after_an_edit():
    text = "# A line more.\n" + compiled(MODEL).report.model.text
    line = next(number for number, each in enumerate(text.splitlines(), 1) if "R.matmul" in each)
    origins = compiled(text, constants=WEIGHTS).trace.source_origins["opencl"]
    assert any(line in origin and "/fc/MatMul" in origin for origin in origins)


@pytest.mark.parametrize("key", ["input.1", "input_1"])
def test_an_input_goes_by_either_name_in_the_model_and_in_its_text(key):
    execution = run(MODEL, {key: X}, target="llvm")
    again = checked_outputs(execution.report.model.text, {key: X}, constants=WEIGHTS, target="llvm")
    np.testing.assert_allclose(execution.outputs["0"], LOGITS, atol=1e-5)
    np.testing.assert_array_equal(again["0"], execution.outputs["0"])
    assert [score.index for score in execution.report.outputs[0].top[0]] == top_five(LOGITS)


def test_an_input_given_under_both_names_is_refused():
    assert run(MODEL, {"input.1": X, "input_1": X}, target="llvm").report.diagnostics[0].code == "bad-input"


def test_a_lone_array_is_the_only_input():
    np.testing.assert_array_equal(with_npy(MODEL, X).bundle.values["input_1"], X)


def test_a_lone_array_is_not_guessed_among_several_inputs():
    text = b'@R.function\ndef main(a: R.Tensor((2,), "float32"), b: R.Tensor((2,), "float32")):\n  return R.add(a, b)'
    [found] = with_npy(text, np.zeros(2, "float32")).report.diagnostics
    assert found.code == "bad-input" and "`a`, `b`" in found.message


def test_a_line_break_in_a_name_stays_in_its_comment():
    report = compiled(classifier("a\nreturn 1\r\u2028").SerializeToString()).report
    assert report.status == "ok"
    assert "# node: a?return 1??\n" in report.model.text


def test_a_refused_model_still_has_its_text_and_its_graph():
    compilation = compiled(MODEL, host="opencl")
    assert compilation.report.status == "rejected"
    assert "R.matmul" in compilation.report.model.text
    assert [box.kind for box in compilation.trace.graph.boxes] == ["input", "call", "output"]


def test_no_pass_gives_a_weight_s_name_to_other_data():
    """A stage may be pasted over a model's text, and then takes the model's weights by name."""
    text = compiled(MODEL).report.model.text.replace(
        'Module.constants["fc_weight"])', 'R.negative(Module.constants["fc_weight"]))'
    )
    stages = {stage.name: stage.module for stage in compiled(text, constants=WEIGHTS).stages}
    assert any(np.array_equal(each, -WEIGHT) for each in stages["FuseOps"].constants.values())
    for module in stages.values():
        assert all(np.array_equal(module.constants.get(name, array), array) for name, array in WEIGHTS.items())
