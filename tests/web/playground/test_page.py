"""The page, in real Chromium, against a real `lowerlab serve`."""

import re

import numpy as np
from playwright.sync_api import expect

from examples import EXAMPLES
from tests.web.support import SPINNING_KERNEL

VECTOR_ADD = EXAMPLES[0].source
DURATION = re.compile(r"[\d.]+\s(µs|ms|s)")
RACING_KERNEL = """
@T.prim_func
def main(A: T.Buffer((64,), "int32"), Order: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):
    tx = T.launch_thread("threadIdx.x", 64)
    B[Order[tx] % 2] = A[tx] + tx
"""


def test_edit_run_step_through_diffs_and_read_the_kernel_and_its_timing(lab, api):
    expect(lab.status).to_contain_text("Matches the reference")
    lab.expect_pass("SplitHostDevice")

    lab.type_over(lab.program, VECTOR_ADD.replace("A[vi] + B[vi]", "A[vi] * 37.0 + B[vi]"))
    expect(lab.status.get_by_text("Edited since")).to_be_visible()
    lab.run()
    expect(lab.status).to_contain_text("Matches the reference")
    expect(lab.status.get_by_text("Edited since")).to_be_hidden()
    report = api.get(f"/api/v1/jobs/{lab.job_id}").json["report"]

    lab.open_pass("Parse")
    expect(lab.stage.get_by_role("switch")).to_have_count(0)
    for summary in report["passes"][1:]:
        if summary["changed"]:
            lab.page.keyboard.press("ArrowDown")
            lab.expect_pass(summary["name"])
            expect(lab.stage.locator(".lesson")).not_to_be_empty()
            expect(lab.stage.locator("code.added")).to_have_count(summary["added"])
            expect(lab.stage.locator("code.removed")).to_have_count(summary["removed"])

    lab.open_pass("SplitHostDevice")
    expect(lab.lines("removed", "37")).to_have_count(1)
    expect(lab.lines("added", "37")).to_have_count(1)

    lab.open_pass("LowerOpaqueBlock")
    lab.stage.get_by_role("button", name="Side by side").click()
    expect(lab.stage.locator(".split mark").first).to_be_visible()

    expect(lab.open_tab("OpenCL C")).to_contain_text(re.compile(r"kernel.*37\.0f", re.DOTALL))
    expect(lab.open_tab("LLVM IR")).to_contain_text("define")
    expect(lab.open_tab("Assembly")).to_contain_text("ret")
    expect(lab.open_tab("Outputs")).to_contain_text("Matches the reference")
    timings = lab.open_tab("Timings")
    [kernel] = report["timings"]["kernels"]
    expect(timings.get_by_role("row", name=kernel["name"]).get_by_role("cell", name=DURATION)).to_have_count(4)
    # The example is compiled for generic-gpu, which must not change what the device is called.
    expect(lab.status).to_contain_text(f"{report['device']['kind'].upper()} {report['device']['name']}")


def test_a_cached_result_is_marked_and_a_rerun_keeps_the_view(lab):
    lab.open_pass("LowerOpaqueBlock")
    timings = lab.open_tab("Timings")
    lab.run()
    expect(lab.status).to_contain_text("Cached")
    with lab.new_job():
        lab.status.get_by_role("button", name="Time afresh").click()
    expect(lab.status).not_to_contain_text("Cached")
    expect(timings).to_be_visible()
    lab.open_tab("Passes")
    lab.expect_pass("LowerOpaqueBlock")


def test_a_diagnostic_s_fix_is_one_click(lab):
    lab.pick("OpenCL as the host")
    expect(lab.page.locator(".diagnostic.error")).to_contain_text("host-target-is-device")
    with lab.new_job():
        lab.page.get_by_role("button", name="Apply: set host to llvm").click()
    expect(lab.page.get_by_role("textbox", name="Host")).to_have_value("llvm")
    expect(lab.status).to_contain_text("Matches the reference")
    expect(lab.page.locator(".diagnostic")).to_have_count(0)


def test_a_fault_is_underlined_with_its_fix(lab):
    lab.type_over(lab.program, VECTOR_ADD.replace("+ B[vi]", "+ Missing[vi]"))
    lab.run()
    underline = lab.program.locator(".cm-lintRange-error")
    expect(underline).to_have_text("Missing")
    underline.hover()
    expect(lab.page.locator(".cm-tooltip-lint")).to_contain_text("Fix:")


def test_the_passes_up_to_a_fault_stay_on_show(lab):
    lab.pick("A divergent barrier")
    expect(lab.page.locator(".diagnostic.error")).to_contain_text("divergent-barrier")
    expect(lab.program.locator(".cm-lintRange-error").first).to_be_visible()
    lab.page.locator(".diagnostic .related").get_by_role("button").click()
    expect(lab.page.locator("#source-editor .cm-lineNumbers .cm-activeLineGutter")).to_have_text("12")
    expect(lab.page.locator(".pass").last).to_contain_text("stopped")
    lab.open_pass("Parse")
    expect(lab.stage).to_contain_text("tvm_storage_sync")


def test_a_spinning_kernel_shows_its_passes_and_can_be_cancelled(lab):
    lab.type_over(lab.program, SPINNING_KERNEL)
    lab.run(wait=False)
    expect(lab.open_tab("OpenCL C")).to_contain_text("2000000000")
    expect(lab.status).to_contain_text("Running the program")
    lab.status.get_by_role("button", name="Cancel").click()
    expect(lab.status).to_contain_text("Cancelled")

    lab.type_over(lab.program, VECTOR_ADD.replace("4096", "512"))
    lab.run()
    expect(lab.status).to_contain_text("Matches the reference")


def test_a_new_job_supersedes_the_one_before(lab, api):
    lab.type_over(lab.program, SPINNING_KERNEL)
    lab.run(wait=False)
    spinning = lab.job_id
    late_polls = []
    lab.page.route(f"**/jobs/{spinning}?*", lambda route: late_polls.append(route))
    while not late_polls:
        lab.page.wait_for_timeout(50)

    lab.pick("Vector add")
    assert api.get(f"/api/v1/jobs/{spinning}").json["report"]["diagnostics"][0]["code"] == "cancelled"
    with lab.page.expect_request_finished(lambda request: spinning in request.url):
        late_polls[0].continue_()
    expect(lab.open_tab("Outputs")).to_contain_text("Matches the reference")
    expect(lab.status).to_contain_text("Matches the reference")
    expect(lab.page.locator(".diagnostic")).to_have_count(0)


def test_a_pass_is_turned_off_and_on(lab):
    lab.pick("Transpose in shared memory")
    lab.expect_pass("ThreadSync")
    expect(lab.lines("added", "tvm_storage_sync")).to_have_count(1)
    with lab.new_job():
        lab.stage.get_by_role("switch", name="Run ThreadSync").click()
    expect(lab.page.locator(".diagnostic.error")).to_contain_text("data-race")
    expect(lab.stage).to_contain_text("This pass is turned off")

    with lab.new_job():
        lab.page.get_by_role("button", name="Turn ThreadSync on").click()
    expect(lab.status).to_contain_text("Matches the reference")
    expect(lab.lines("added", "tvm_storage_sync")).to_have_count(1)


def test_the_check_switch_finds_a_race(lab):
    lab.type_over(lab.program, RACING_KERNEL)
    with lab.new_job():
        lab.page.get_by_role("switch", name="Check").check()
    expect(lab.page.locator(".diagnostic.error")).to_contain_text("data-race")


def test_a_schedule_is_stepped_through_a_primitive_at_a_time(lab):
    lab.pick("Matmul, tiled by a schedule")
    lab.expect_pass("ApplySchedule")
    expect(lab.lines("added", "thread_binding")).to_have_count(4)
    for call, new_line in [("sch.split(i", "T.grid(12, 8, 80, 64)"), ("sch.split(j", "T.grid(12, 8, 5, 16, 64)")]:
        lab.stage.get_by_role("button", name="Next step").click()
        expect(lab.stage.locator("option:checked")).to_contain_text(call)
        expect(lab.lines("added", new_line)).to_have_count(1)
        expect(lab.lines("added", "thread_binding")).to_have_count(0)


def test_a_fault_in_the_schedule_is_underlined_in_its_own_pane(lab):
    lab.page.get_by_text("split, reorder and bind").click()
    lab.type_over(lab.schedule, '\nblock = sch.get_block("absent")')
    lab.run()
    expect(lab.page.locator(".diagnostic.error")).to_contain_text("schedule line 2")
    expect(lab.schedule.locator(".cm-lintRange-error").first).to_be_visible()
    expect(lab.program.locator(".cm-lintRange")).to_have_count(0)


def test_an_unchanged_function_is_fetched_when_it_is_unfolded(lab):
    lab.open_pass("MakePackedAPI")
    kernel = lab.stage.get_by_role("group").filter(has_text=re.compile(r"main_kernel\s*device\s*unchanged"))
    expect(kernel).not_to_contain_text("def main_kernel")
    kernel.locator("summary").click()
    expect(kernel).to_contain_text("def main_kernel")


def test_a_copied_stage_compiles_on(lab):
    lab.open_pass("LowerOpaqueBlock")
    lab.stage.get_by_role("button", name="Copy this stage").click()
    expect(lab.stage.get_by_role("button", name="Copied")).to_be_visible()
    text = lab.page.evaluate("navigator.clipboard.readText()")
    assert "LowerOpaqueBlock" in text.splitlines()[0]
    lab.type_over(lab.program, text)
    lab.run()
    expect(lab.status).to_contain_text("Matches the reference")


def test_uploaded_inputs_are_used(lab, tmp_path):
    np.savez(tmp_path / "mine.npz", A=np.full(4096, 40, np.float32), B=np.full(4096, 2, np.float32))
    with lab.new_job():
        lab.page.get_by_label("Inputs", exact=True).set_input_files(tmp_path / "mine.npz")
    expect(lab.open_tab("Outputs")).to_contain_text(re.compile(r"Minimum\s*42"))
    expect(lab.page.locator("#chips")).to_contain_text("mine.npz")


def test_edits_outlive_a_reload_another_example_and_an_outage(lab):
    lab.type_over(lab.program, "my own words (")
    lab.page.reload()
    expect(lab.program).to_have_text("my own words (")
    lab.wait_until_done()

    lab.pick("Vector add")
    expect(lab.program).to_contain_text("4096")
    lab.pick(lab.page.locator("#drafts option").text_content())
    expect(lab.program).to_have_text("my own words (")

    lab.page.route("**/jobs?*", lambda route: route.fulfill(status=503, content_type="text/plain", body="No worker."))
    lab.page.get_by_role("button", name="Run", exact=True).click()
    expect(lab.page.get_by_role("alert")).to_have_text("No worker.")
    expect(lab.program).to_have_text("my own words (")
    assert lab.console_errors and all("503" in error for error in lab.console_errors)
    lab.console_errors.clear()

    lab.page.unroute("**/jobs?*")
    lab.run()
    expect(lab.page.get_by_role("alert")).to_be_hidden()


def test_a_narrow_page_does_not_scroll_sideways(lab):
    lab.page.set_viewport_size({"width": 390, "height": 800})
    for tab in ("Passes", "Timings"):
        expect(lab.open_tab(tab)).to_be_visible()
        assert lab.page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_editor_colours_relay_as_relay_and_goes_back_to_python(lab):
    lab.pick("Relay across CPU and OpenCL")
    lab.expect_pass("PlanDevices")
    comments = lab.program.locator(".syntax-comment")
    expect(comments.last).to_have_text("/* over each row */")
    lab.type_over(lab.program, "a = b // c  # halves")
    expect(comments).to_have_text(["# halves"])
