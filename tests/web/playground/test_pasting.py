"""A whole script on the page."""

import pytest
from playwright.sync_api import expect

from compiler.runtime.host import processor_name
from tests.support.jobs import DOUBLE

SCRIPT = f'# größe\n{DOUBLE}\ntarget = "llvm"\ntarget_host = "opencl"\nlib = tvm.build(main, target, target_host)\n'


def test_a_script_saved_on_windows_gets_its_diagnostic_and_then_runs_on_its_target(lab):
    page = lab.page
    file = {"name": "bug.py", "mimeType": "text/plain", "buffer": SCRIPT.replace("\n", "\r\n").encode("utf-16")}
    with lab.new_job():
        page.locator("#file").set_input_files(file)
    expect(lab.program).to_contain_text("# größe")
    expect(page.locator(".cm-lintRange-error")).to_have_text('"opencl"')
    expect(page.locator("#diagnostics")).to_contain_text("Use Host llvm, and keep Target llvm.")
    with lab.new_job():
        page.get_by_role("button", name="set host to llvm and ignore the script's host").first.click()
    expect(lab.status).to_contain_text(processor_name())
    expect(page.locator("#chips")).to_have_text("script\u2019s host ignored")
    expect(page.locator("#diagnostics")).to_contain_text("In the script, write llvm there")
    expect(page.locator("#diagnostics")).not_to_contain_text("--")
    job = page.request.get(f"{page.evaluate('location.origin')}/api/v1/jobs/{lab.job_id}").json()["report"]
    assert (job["target"], job["check"]["verdict"], job["device"]["driver"][:4]) == ("llvm", "matches", "LLVM")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-32"])
def test_a_dropped_file_opens_in_the_editor_whatever_its_encoding(lab, encoding):
    file = {"name": "bug.py", "mimeType": "text/plain", "buffer": f"# größe\n{DOUBLE}".encode(encoding)}
    with lab.new_job():
        lab.page.locator("#file").set_input_files(file)
    expect(lab.program).to_contain_text("# größe")
    expect(lab.status).to_contain_text("Matches the reference")
