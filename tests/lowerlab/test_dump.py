"""What `compile --dump` and `shrink` write can be run, and gives the program's own answer."""

import json
import shutil

import numpy as np
import pytest

import lowerlab as api
from tests.support.dense_model import ANSWER, BIAS, X, dense
from tests.support.exports import make_test
from tests.support.processes import lowerlab

SUM = """<ir_version: 10, opset_import: ["" : 21]>
main (float[2, 2] x, int64[1] axes) => (float[?] y) { y = ReduceSum <keepdims = 0> (x, axes) }
"""
SQUARE = np.float32([[1, 2], [3, 4]])


def output_of(program, *options):
    outputs = program.parent / "outputs.npz"
    done = lowerlab("run", program, "--outputs", outputs, *options)
    assert done.returncode == 0, done.stderr
    return np.load(outputs)["0"], done.stdout.splitlines()[-1]


@pytest.fixture
def model(tmp_path):
    (tmp_path / "dense.onnx").write_bytes(dense().SerializeToString())
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "dense.onnx"


def test_a_dumped_stage_runs_on_the_models_weights_and_the_given_inputs(model, tmp_path):
    assert lowerlab("compile", model, "--inputs", tmp_path / "x.npy", "--dump", tmp_path / "d").returncode == 0
    for pattern in ("model.py", "*-FoldConstant.py", "*-MakePackedAPI.py"):
        (program,) = (tmp_path / "d").glob(pattern)
        output, verdict = output_of(program)
        np.testing.assert_allclose(output, ANSWER, rtol=1e-4, atol=1e-4)
        assert verdict.startswith("Reference: matches") and "stand-in" not in verdict
    np.testing.assert_allclose(api.run(program).outputs["0"], ANSWER, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(api.run(program, 0 * X).outputs["0"], np.tile(2 * BIAS, (8, 1)), atol=1e-5)

    alone = shutil.copy(program, tmp_path / "alone.py")
    assert "seeded stand-in weights" in output_of(alone)[1]


def test_a_dump_remembers_its_seed_and_its_target(model, tmp_path):
    lowerlab("compile", model, "--seed", "5", "--target", "llvm", "--dump", tmp_path / "d")
    (program,) = (tmp_path / "d").glob("*-ApplyDefaultSchedule.py")
    np.testing.assert_allclose(output_of(program)[0], api.run(model, seed=5).outputs["0"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(output_of(program, "--seed", "0")[0], api.run(model).outputs["0"], rtol=1e-4, atol=1e-4)


def test_a_shrunk_program_keeps_the_inputs_that_its_fault_needs(tmp_path):
    gather = '@R.function\ndef main(x: R.Tensor((4,), "float32"), i: R.Tensor((1,), "int64")):\n'
    (tmp_path / "bug.py").write_text(f"{gather}    return R.exp(R.take(x, i, axis=0))\n")
    np.savez(tmp_path / "in.npz", i=[9])
    shrunk = lowerlab("shrink", "bug.py", "--inputs", "in.npz", cwd=tmp_path).stdout
    (tmp_path / "small.py").write_text(shrunk)
    report = json.loads(lowerlab("run", tmp_path / "small.py", "--json").stdout)
    assert "R.exp" not in shrunk and report["diagnostics"][0]["code"] == "out-of-bounds"


@pytest.fixture
def summing(tmp_path):
    (tmp_path / "sum.onnxtxt").write_text(SUM)
    for axis in (0, 1):
        np.savez(tmp_path / f"{axis}.npz", x=SQUARE, axes=[axis])
    return tmp_path


def test_a_dump_checks_the_input_that_it_was_specialised_on(summing):
    assert lowerlab("compile", "sum.onnxtxt", "--inputs", "0.npz", "--dump", "d", cwd=summing).returncode == 0
    for program in (summing / "d/model.py", *(summing / "d").glob("*-MakePackedAPI.py")):
        assert output_of(program)[0].tolist() == [4, 6]
        done = lowerlab("run", program, "--inputs", summing / "1.npz")
        assert done.returncode == 1 and "the input axes must be [0]" in done.stderr


def test_an_export_checks_it_too(summing):
    assert lowerlab("export", "sum.onnxtxt", "--inputs", "0.npz", "-o", "c", cwd=summing).returncode == 0
    assert make_test(summing / "c")[0] == 0
    (stored,) = (each for each in (summing / "c/data").iterdir() if "axes" in each.name and "special" not in each.name)
    stored.write_bytes(np.int64([1]).tobytes())
    status, printed = make_test(summing / "c")
    assert status != 0 and "the input axes must be [0]" in printed
