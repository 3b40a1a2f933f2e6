"""Which child's files reach which, on PoCL."""

import io
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest

from compiler.job.machine import POCL
from tasks import roles
from tasks.built_kernels import KernelBuilder, execute_reusing
from tasks.data_folder import cache_folder
from tasks.sandbox.channel import Message
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.steps import Observer
from tests.support.jobs import DOUBLE, with_statement
from tests.support.programs import compiled, machine

pytestmark = pytest.mark.skipif(machine().device.platform != POCL, reason="The default device is not PoCL's.")


@pytest.fixture(scope="module")
def launcher():
    with Launcher(roles.RUNNING, Settings()) as started:
        yield started


@pytest.fixture
def run(launcher, tmp_path, monkeypatch):
    """Gives the report, and the kinds of file that the child was handed and those that it ended with."""
    monkeypatch.setenv("LOWERLAB_HOME", str(tmp_path))

    def run(compilation, builder=None):
        with launcher.start_child() as child:
            handed, tell = set(), child.tell
            child.tell = lambda message: (handed.update(names_in(message.parts["files"])), tell(message))
            bundle = compilation.bundle.to_bytes()
            report = execute_reusing(child, bundle, compilation.report, machine(), Observer(), builder).report
            return report, handed, names_in(child.ask(Message("pack"))["files"])

    return run


def names_in(archive):
    return {name for name in zipfile.ZipFile(io.BytesIO(archive)).namelist() if name.endswith((".bc", ".so"))}


def test_kernels_are_built_once_for_a_bundle_and_reach_no_other(run):
    with closing(KernelBuilder(Settings())) as builder:
        report, bitcode, built = run(compiled(DOUBLE, prepare=True), builder)
    assert report.check.verdict == "matches"
    assert [name[-3:] for name in sorted(built)] == [".so", ".bc"] and bitcode < built  # so PoCL used that bitcode

    report, handed, afterwards = run(compiled(DOUBLE, prepare=True))
    assert report.check.verdict == "matches" and handed == afterwards == built
    assert run(compiled(DOUBLE, prepare=True, seed=1))[1] == set()  # the same kernels, but data could take a child over


def test_nothing_is_kept_of_a_run_that_went_wrong(run):
    compilation = compiled(DOUBLE, prepare=True)
    report, _, built = run(replace(compilation, bundle=with_statement(compilation.bundle, "return;")))
    assert report.status == "wrong" and built and not cache_folder().exists()
