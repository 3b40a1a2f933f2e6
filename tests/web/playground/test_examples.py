"""Every example does what the page says of it."""

import pytest

from examples import EXAMPLES, PROGRAMS

BY_NAME = {example.name: example for example in EXAMPLES}
RUNNING = [example.name for example in EXAMPLES if not example.diagnostic]


def run(api, name):
    return api.run(BY_NAME[name].source, **BY_NAME[name].options)


def test_every_program_is_listed():
    assert {path.name.split(".")[0] for path in PROGRAMS.glob("*.*")} == set(BY_NAME)


@pytest.mark.parametrize("name", RUNNING)
def test_an_example_runs_and_opens_on_a_pass_that_changes_it(api, name):
    _, report = run(api, name)
    assert (report["status"], report["check"]["verdict"], report["diagnostics"]) == ("ok", "matches", [])
    assert BY_NAME[name].focus in [summary["name"] for summary in report["passes"] if summary["changed"]]


@pytest.mark.parametrize("name", [example.name for example in EXAMPLES if example.diagnostic])
def test_a_mistake_gets_its_diagnostic(api, name):
    _, report = run(api, name)
    assert (report["status"], report["diagnostics"][0]["code"]) == ("rejected", BY_NAME[name].diagnostic)


def test_softmax_launches_several_kernels(api):
    assert len(run(api, "softmax")[1]["timings"]["kernels"]) > 1


def test_the_scan_keeps_a_loop_in_its_kernel(api):
    assert "for (" in run(api, "running_sum")[1]["sources"]["opencl"]


def test_the_tiled_matmul_has_a_work_group_for_each_tile(api):
    [kernel] = run(api, "tiled_matmul")[1]["timings"]["kernels"]
    assert (kernel["groups"][:2], kernel["group_size"][:2]) == ([5, 12], [16, 8])


def test_the_divergent_barrier_is_mended_as_its_comment_says(api):
    example, barrier = BY_NAME["divergent_barrier"], '    T.tvm_storage_sync("shared")\n'
    mended = example.source.replace(f"    {barrier}", "").replace("    if tx", f"{barrier}    if tx")
    assert api.run(mended, **example.options)[1]["check"]["verdict"] == "matches"
