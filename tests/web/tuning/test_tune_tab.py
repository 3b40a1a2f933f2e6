"""A search on the page, from Start to a program that runs with its schedule."""

import re

from playwright.sync_api import expect

from compiler.job.tuning import read_records
from tests.support.pytorch_archives import FOLDER


def start(lab, trials):
    tab = lab.open_tab("Tune")
    tab.get_by_label("Trials", exact=True).fill(str(trials))
    tab.get_by_role("button", name="Start").click()
    return tab


def wait_for_search(lab, spent):
    expect(lab.page.locator(f'#search[data-state="done"][data-spent="{spent}"]')).to_be_attached()


def test_a_search_outlives_a_run_and_a_reload_and_its_schedule_is_used(lab):
    page = lab.page
    lab.pick("A matmul worth tuning")
    tab = start(lab, 4)
    expect(page.locator("#search")).to_have_attribute("data-state", re.compile("queued|running"))
    page.reload()  # which runs the program too
    wait_for_search(lab, 4)
    expect(tab).to_contain_text("Faster, and matches the reference")
    expect(tab.locator("#search-plot .trial")).to_have_count(4)
    expect(tab.locator("#search-trials tbody th")).to_have_text(["4", "3", "2", "1"])
    expect(tab.locator("#search-kernels")).to_contain_text("as fast")
    expect(tab.locator("code.added").first).to_contain_text("sch.")

    with page.expect_download() as download:
        tab.get_by_role("link", name="Download records").click()
    records, warnings = read_records(download.value.path().read_text())
    assert (records[-1].kind, warnings) == ("verdict", [])

    with lab.new_job():
        tab.get_by_role("button", name="Use this schedule").click()
    lab.expect_pass("ApplyTuningRecords")
    expect(lab.stage).to_contain_text("when it was tuned")
    expect(lab.stage.get_by_role("group", name="Schedule steps")).to_be_visible()
    expect(lab.status).to_contain_text("Matches the reference")

    with lab.new_job():
        page.locator("#chips").get_by_role("button", name="tuning records").click()
    expect(lab.stage).to_contain_text("This pass left the program as it was")
    with lab.new_job():
        page.locator("#records-file").set_input_files(download.value.path())
    expect(lab.stage).to_contain_text("when it was tuned")


def test_a_mistake_is_shown_once_and_goes_with_its_fix(lab):
    lab.pick("OpenCL as the host")
    tab = start(lab, 4)
    expect(tab).to_contain_text("Refused before the first trial")
    expect(lab.page.locator(".diagnostic:visible")).to_have_count(1)
    with lab.new_job():
        lab.page.get_by_role("button", name="Apply: set host to llvm").click()
    expect(lab.page.locator(".diagnostic, #search")).to_have_count(0)


def test_a_stopped_search_of_a_model_goes_on_from_its_records(lab):
    with lab.new_job():
        lab.page.locator("#file").set_input_files(FOLDER / "tunable_cnn.pt")
    tab = start(lab, 12)
    expect(tab.locator("#search-plot .trial").first).to_be_attached()
    tab.get_by_role("button", name="Stop").click()
    expect(tab).to_contain_text("Stopped")
    first_trial = tab.locator("#search-plot .trial title").first.text_content()

    tab.get_by_role("button", name="Go on").click()
    wait_for_search(lab, 12)
    assert tab.locator("#search-plot .trial title").first.text_content() == first_trial
    expect(tab.locator("#search-kernels .tag")).to_have_count(2)
    expect(tab.locator(".diagnostic")).to_have_count(0)

    expect(tab.locator("#search-plot")).to_contain_text("An estimate")
    tab.get_by_label("Kernel", exact=True).select_option("fused_conv2d_add_relu")
    expect(tab.locator("#search-plot")).to_contain_text("one call of fused_conv2d_add_relu")
