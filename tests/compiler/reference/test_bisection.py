"""`--bisect` names a pass that was made faulty, wherever it stands, and no sound one."""

import itertools

import numpy as np
import pytest

from compiler.execute import execute
from compiler.reference import bisection, slack
from compiler.reference.budget import Budget
from tests.support.corpus import VALID
from tests.support.faulty_passes import min_becomes_max, plant
from tests.support.jobs import DOUBLE, with_statement
from tests.support.programs import compiled, run

RELU = """
@R.function
def main(x: R.Tensor((2, 3), "float32")):
    return R.nn.relu(R.add(x, x))
"""
X = {"x": np.float32([[0, 0, 1], [2, -3, 0]])}


class Rationed(Budget):
    """It counts evaluations, where the real one counts seconds."""

    def __init__(self, has_room):
        super().__init__()
        self.has_room = has_room

    def require(self, seconds):
        if not self.has_room():
            raise self.exhausted()


def finding(report):
    (found,) = (each for each in report.diagnostics if each.code == "bisection")
    return found


@pytest.mark.parametrize(
    "name", ["LegalizeOps", "ApplyDefaultSchedule", "FlattenBuffer", "Simplify", "SplitHostDevice"]
)
def test_a_planted_fault_is_traced_to_its_pass(monkeypatch, name):
    plant(monkeypatch, name)
    report = run(RELU, X, bisect=True).report
    assert (report.status, report.check.first_wrong_pass) == ("wrong", name)
    assert "3 of 6 elements. The first is at [0, 2]: it is 0.0, and should be 2.0" in finding(report).message


def test_of_two_faults_the_earlier_is_named(monkeypatch):
    plant(monkeypatch, "FuseTIR")
    plant(monkeypatch, "LowerIntrin")
    assert compiled(RELU, X, prepare=True, bisect=True).report.check.first_wrong_pass == "FuseTIR"


def test_a_change_that_a_later_pass_undoes_is_found(monkeypatch):
    plant(monkeypatch, "LowerOpaqueBlock")
    plant(monkeypatch, "FlattenBuffer", min_becomes_max)
    report = run(RELU, X, bisect=True).report
    assert (report.check.verdict, report.check.first_wrong_pass) == ("matches", "LowerOpaqueBlock")
    assert "right again after FlattenBuffer" in finding(report).message
    judged = {each.name: each.judged for each in report.passes[1:] if each.changed}
    assert [name for name, verdict in judged.items() if verdict != "same"] == ["LowerOpaqueBlock"]


def test_with_little_time_it_halves_and_says_what_it_left_out(monkeypatch):
    plant(monkeypatch, "FlattenBuffer")
    monkeypatch.setattr(slack, "_evaluations", lambda module: [])  # so that all six are of stages
    evaluations = itertools.count()
    monkeypatch.setattr(bisection, "Budget", lambda seconds: Rationed(lambda: next(evaluations) < 6))
    report = compiled(RELU, X, prepare=True, bisect=True).report
    assert report.check.first_wrong_pass == "FlattenBuffer" and "could not be judged" in finding(report).message
    assert sum(each.judged is not None for each in report.passes) == 6


def test_a_fault_after_the_last_pass_is_laid_at_the_code_generator():
    compilation = compiled(DOUBLE, prepare=True, bisect=True)
    report = execute(with_statement(compilation.bundle, "return;"), compilation.report).report
    assert (report.status, report.check.first_wrong_pass) == ("wrong", None)
    assert report.check.guilty.kind == "codegen" and "No pass is at fault" in finding(report).message


def test_a_search_that_runs_out_of_time_blames_no_pass(monkeypatch):
    plant(monkeypatch, "Simplify")
    monkeypatch.setattr("compiler.reference.bisection.SECONDS", -1.0)
    running_sum = next(case for case in VALID if str(case) == "tir/running_sum")
    report = compiled(running_sum.program, prepare=True, bisect=True).report
    assert report.check.first_wrong_pass is None and "could not be looked for" in finding(report).message


@pytest.mark.long
@pytest.mark.parametrize("case", VALID, ids=str)
def test_no_sound_pass_is_blamed(case):
    assert finding(case.run(bisect=True).report).message.startswith("No pass is at fault")
