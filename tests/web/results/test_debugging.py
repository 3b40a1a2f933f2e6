"""Bisect, Shrink, Compare and Edit from here, through the page, the API and the command."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.jobs import DOUBLE
from tests.support.processes import lowerlab

# In lockstep it reverses A. SerializeThreads gives each work-item its turn, which is another meaning.
RACE = """@T.prim_func(s_tir=True)
def main(A: T.Buffer((8,), "int32")):
    for i in T.thread_binding(8, thread="threadIdx.x"):
        A[i] = A[7 - i] + 1
"""
MISMATCH = """@R.function
def main(x: R.Tensor((6, 10), "float32"), y: R.Tensor((7,), "float32")):
    a = R.exp(x)
    b = R.add(a, y)
    c = R.tanh(b)
    return c
"""


def test_the_command_bisects():
    done = lowerlab("run", "-", "--target", "llvm", "--bisect", "--json", input=RACE)
    assert (done.returncode, json.loads(done.stdout)["check"]["first_wrong_pass"]) == (1, "SerializeThreads")


def test_the_command_shrinks():
    done = lowerlab("shrink", "-", input=MISMATCH)
    assert done.returncode == 0 and "keeping `shape-mismatch`" in done.stderr
    assert "R.add" in done.stdout and "R.exp" not in done.stdout and "R.tanh" not in done.stdout


def test_the_api_compares_two_jobs_and_two_stages(api):
    left, right = (api.run(DOUBLE, target=target)[0].rpartition("/")[2] for target in ("llvm", "opencl"))
    found = api.get(f"/api/v1/compare?left={left}&right={right}").json
    said = {each["subject"]: (each["differs"], each["text"]) for each in found["differences"]}
    assert said["Passes"] == (True, "The text first differs after BindTarget.")
    assert (said["Sources"][0], said["Outputs"][0], said["Status"][0]) == (True, False, False)
    assert next(each["name"] for each in found["texts"] if each["differs"]) == "BindTarget"
    assert found["diff"].startswith("--- BindTarget\n+++ BindTarget") and '"opencl"' in found["diff"]

    stages = api.get(f"/api/v1/compare?left={right}&right={right}&left_text=Parse&right_text=SplitHostDevice").json
    assert not any(each["differs"] for each in stages["texts"]) and "+    def double_kernel" in stages["diff"]
    for query, status in (
        (f"left={left}", 400),
        (f"left={left}&right={left}&left_text=Nope", 404),
        ("left=a&right=b", 404),
    ):
        assert api.get(f"/api/v1/compare?{query}").status == status


def test_the_api_goes_on_from_a_stage_that_was_edited(api):
    path, report = api.run(DOUBLE, target="llvm")
    names = [each["name"] for each in report["passes"]]
    stage = api.get(f"{path}/passes/{names.index('Simplify')}").json["text"]
    _, resumed = api.run(stage.replace("* 2.0", "* 4.0"), target="llvm")
    assert [each["name"] for each in resumed["passes"]] == ["Parse", *names[names.index("Simplify") + 1 :]]
    assert float(resumed["outputs"][0]["maximum"]) == pytest.approx(2 * float(report["outputs"][0]["maximum"]))


@pytest.fixture
def on_the_cpu(lab):
    with lab.new_job():
        lab.page.get_by_label("Target").select_option("llvm")
    return lab


def test_the_page_offers_to_find_the_pass_behind_a_wrong_result(on_the_cpu):
    lab = on_the_cpu
    lab.type_over(lab.program, RACE.replace("(8,)", "(9000000,)"))  # too large for the search for races
    lab.run()
    with lab.new_job():
        lab.page.get_by_role("button", name="Find the first wrong pass").click()
    expect(lab.page.locator("#diagnostics")).to_contain_text("The first wrong pass is SerializeThreads")
    expect(lab.page.locator("#chips")).to_have_text("bisect on")


def test_the_page_shrinks_a_refused_program(lab):
    lab.type_over(lab.program, MISMATCH)
    lab.run()
    for button in ("Shrink", "Open the smaller program"):
        with lab.new_job():
            lab.page.get_by_role("button", name=button).click()
    expect(lab.program).not_to_contain_text("R.exp")
    expect(lab.page.locator("#diagnostics")).to_contain_text("shape-mismatch")
    expect(lab.page.locator("#shrunk")).to_have_count(0)


def test_the_page_compares_with_the_result_before_and_goes_on_from_a_stage(on_the_cpu):
    lab = on_the_cpu
    with lab.page.context.expect_page() as opened:
        lab.page.get_by_role("link", name="Compare").click()
    page = opened.value
    expect(page.locator("#differences")).to_contain_text("The text first differs after BindTarget")
    expect(page.locator("code.added", has_text='"llvm"').first).to_be_visible()
    page.get_by_role("link", name="OpenCL C").click()
    expect(page.locator("code.removed", has_text="__kernel")).to_be_visible()

    lab.open_pass("BindTarget")
    with lab.new_job():
        lab.page.get_by_role("button", name="Edit from here").click()
    expect(lab.program).to_contain_text("stage=BindTarget")
    expect(lab.status).to_contain_text("Matches the reference")
    expect(lab.page.locator('.pass[data-key="BindTarget"]')).to_have_count(0)
