import json
import sys
from dataclasses import replace

import pytest

from compiler.job.requests import Compile, Run
from compiler.results.report import Check, Report
from lowerlab import compilations
from lowerlab.compilations import EarlierCompilation
from tasks.settings import Settings
from tasks.steps import Outcome
from tests.support.jobs import DOUBLE, submission
from tests.support.processes import lowerlab
from tests.support.programs import machine

COMPILED, MATCHED = Outcome(Report(), b"trace", b"bundle"), Report(check=Check(verdict="matches"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLAB_HOME", str(tmp_path))


def earlier(request=None, **settings):
    return EarlierCompilation(request or Run(submission()), Settings(**settings))


def test_an_unchanged_program_is_run_again_but_not_compiled_again(tmp_path):
    (file := tmp_path / "double.py").write_text(DOUBLE)
    first, second = (json.loads(lowerlab("run", file, "--target", "llvm", "--json").stdout) for _ in range(2))
    assert second["check"]["verdict"] == "matches" and second["passes"] == first["passes"]  # with their times
    assert second["timings"]["run"] != first["timings"]["run"]


def test_all_that_a_compilation_depends_on_is_in_its_key(tmp_path, monkeypatch):
    earlier().keep(machine(), COMPILED, MATCHED)
    assert earlier(Run(replace(submission(), name="renamed.py"))).for_machine(machine()) == COMPILED
    others = [submission(DOUBLE + "\n"), submission(seed=1), submission(inputs=b"x")]
    others.append(replace(submission(), constants=b"x"))
    newer = machine().replace(device=machine().device.replace(driver="newer"))
    assert earlier().for_machine(newer) is None
    changed = [*(earlier(Run(each)) for each in others), earlier(Compile(submission()))]
    changed.append(earlier(tensor_mb=1))
    with monkeypatch.context() as patch:
        patch.setattr(compilations, "compiler_digest", lambda: "edited")
        changed.append(earlier())
    (tmp_path / "numpy-9.0.dist-info").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert [each.for_machine(machine()) for each in (*changed, earlier())] == [None] * 8


def test_a_compilation_whose_outputs_went_unchecked_is_not_kept():
    earlier().keep(machine(), COMPILED, Report())
    assert earlier().for_machine(machine()) is None
