"""Tasks, candidates and records, on the real device."""

from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from compiler.job.options import Options
from compiler.job.requests import Tune
from compiler.job.submission import Submission
from compiler.job.tuning import Choice, TuningRecord, device_key, read_records
from compiler.tuning.candidates import compile_candidate
from compiler.tuning.extract import find_tasks
from compiler.tuning.measure import measure, rematch, with_answers
from tests.support.programs import compiled, machine, run
from tests.support.rule_programs import CASES, graph

GPU = Options(profile="generic-gpu")
LAYERS = graph({"x": (32, 48)}, {"v": (48, 48), "w": (48, 48), "u": (48, 20)}, "x @ v @ w @ u")
PRODUCT = graph({"a": (32, 48), "b": (48, 64)}, {}, "a @ b")
STORED = Path(__file__).with_name("format-1.jsonl")


def tasks_of(text, options=GPU):
    return find_tasks(Tune(Submission(text.encode(), options)), machine())[1]


def changed(compilation):
    return [each.name for each in compilation.report.passes if each.changed]


def verdict(task, choice, device=None):
    return TuningRecord(kind="verdict", kernel=task.kernel, device=device or device_key(machine(), GPU), choice=choice)


def test_equal_kernels_are_one_task():
    assert [task.calls for task in tasks_of(LAYERS)] == [2, 1]


def test_a_mistake_in_the_options_is_reported_before_any_trial():
    whole, tasks = find_tasks(Tune(Submission(PRODUCT.encode(), Options(host="opencl"))), machine())
    assert (tasks, [each.code for each in whole.report.diagnostics]) == ([], ["host-target-is-device"])


def test_no_choice_is_beyond_the_profiles_limits():
    (task,) = tasks_of(graph({"a": (512, 512), "b": (512, 512)}, {}, "a @ b"))
    for choice in (each.decisions for each in task.choices if each.rule == "group-tile"):
        assert choice["items_x"] * choice["items_y"] <= 256
        sides = choice["items_x"] * choice["each_x"] + choice["items_y"] * choice["each_y"]
        assert choice["cached"] * sides * choice["depth"] * 4 <= 16 * 1024


def test_a_record_finds_its_kernel_under_other_names():
    (task,) = tasks_of(PRODUCT)
    record = verdict(task, task.choices[-1]).as_line()
    renamed = graph({"left": (32, 48), "right": (48, 64)}, {}, "R.matmul(left, right)")
    report = run(renamed, profile="generic-gpu", records=record).report
    assert (report.check.verdict, report.diagnostics) == ("matches", [])
    assert {each.name: each.changed for each in report.passes}["ApplyTuningRecords"]


def test_records_that_cannot_be_used_are_skipped_with_a_word():
    (task,) = tasks_of(PRODUCT)
    good, too_large = verdict(task, task.choices[0]), verdict(task, Choice(rule="plain", decisions={"items": 4096}))
    for records, severity, is_used in [
        (good.as_line()[:40] + "\n" + good.as_line(), "warning", True),
        (too_large.as_line(), "warning", False),
        (verdict(task, task.choices[0], "another/device").as_line(), "note", False),
    ]:
        compilation = compiled(PRODUCT, profile="generic-gpu", records=records)
        assert [(each.code, each.severity) for each in compilation.report.diagnostics] == [("record-skipped", severity)]
        assert ("ApplyTuningRecords" in changed(compilation)) == is_used


def test_stored_records_of_format_1_still_apply():
    """The file is never regenerated. If this fails, users' records have stopped finding their kernels."""
    text = STORED.read_text().replace("DEVICE", machine().device.id)
    assert read_records(text)[1] == []
    compilation = compiled(CASES["convolution"][0], profile="generic-gpu", records=text)
    assert "ApplyTuningRecords" in changed(compilation)
    assert "straight from global memory" in str([stage.remarks for stage in compilation.trace.stages])


def test_a_wrong_candidate_gets_no_time():
    (task,) = tasks_of(PRODUCT)
    default = with_answers(compile_candidate(task, None, GPU, machine()).bundle)
    candidate = compile_candidate(task, task.choices[0], GPU, machine()).bundle
    assert measure(candidate, default).outcome == "ok"
    assert len(rematch(candidate, default)) >= 7
    spoiled = replace(
        candidate, program=candidate.program.replace(opencl=candidate.program.opencl.replace("0.0f", "1.0f"))
    )
    assert measure(spoiled, default)[:2] == ("wrong", None)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.long] * (seed >= 3)) for seed in range(120)])
def test_any_choice_gives_the_right_outputs(seed):
    random = Random(seed)
    options = Options(profile=random.choice(["generic-gpu", None]), seed=seed)
    for task in tasks_of(random.choice(list(CASES.values()))[0], options):
        choice = random.choice(task.choices)
        candidate = compile_candidate(task, choice, options, machine())
        assert candidate.bundle, (choice, candidate.report.diagnostics)
        default = with_answers(compile_candidate(task, None, options, machine()).bundle)
        assert measure(candidate.bundle, default).outcome == "ok", choice
