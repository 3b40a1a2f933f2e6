"""Large programs and bundles wait in files, which a child is lent for reading."""

import io
import os

import numpy as np
import pytest

from benchmarks.large_model import layered_model
from compiler.common.contents import LARGE_BYTES, MappedFile, read_contents
from compiler.frontends.onnx.model import import_onnx
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from tasks import roles
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.steps import Observer, compile_in, execute_in
from tasks.survey import describe_host
from tests.support.processes import lowerlab


@pytest.fixture(scope="module")
def model():
    return read_contents(io.BytesIO(layered_model(3, 1280).SerializeToString()))


def test_a_large_models_weights_are_views_of_a_file_that_cannot_be_changed(model):
    assert isinstance(model, MappedFile) and len(model) > LARGE_BYTES
    weights = [array for array in import_onnx(model, {}, []).constants.values() if array.ndim == 2]
    assert len(weights) == 3 and all(np.shares_memory(each, np.frombuffer(model, np.uint8)) for each in weights)
    for change in (lambda: os.write(model.descriptor, b"x"), lambda: os.ftruncate(model.descriptor, 0)):
        with pytest.raises(OSError):
            change()


def test_lent_files_do_not_count_as_a_childs_scratch_space(model):
    settings = Settings(scratch_mb=8)
    with Launcher(roles.COMPILING, settings) as compiling, Launcher(roles.RUNNING, settings) as running:
        with compiling.start_child() as child:
            request = Run(Submission(model, Options(target="llvm")))
            compiled = compile_in(child, request, Machine(host=describe_host(child)), Observer())
        assert isinstance(compiled.bundle, MappedFile)
        with running.start_child() as child:
            assert execute_in(child, compiled.bundle, compiled.report, Observer()).report.check.verdict == "matches"


def test_the_command_says_the_steps_of_a_large_model_even_to_a_pipe(model, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model)
    done = lowerlab("run", tmp_path / "model.onnx", "--target", "llvm")
    assert done.returncode == 0 and "Running FuseOps" in done.stderr and "Timing the program" in done.stderr


def test_local_limits_grow_with_a_model_unless_they_are_set():
    assert Settings().with_room_for(2**20, {}) == Settings()
    variables = {"LOWERLAB_MEMORY_MB": "500"}
    grown = Settings.from_environment(variables).with_room_for(400 << 20, variables)
    assert (grown.model_mb > 400, grown.memory_mb) == (True, 500)
