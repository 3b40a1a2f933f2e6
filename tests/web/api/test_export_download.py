"""Downloading an export from a real `lowerlab serve`."""

import io
import zipfile

from playwright.sync_api import expect

from tests.support.exports import make_test
from tests.support.mixed import MIXED


def test_only_an_export_job_has_an_archive(api):
    path, report = api.run(MIXED, export=True, host="llvm -mtriple=aarch64-linux-gnu")
    assert report["status"] == "ok"
    with zipfile.ZipFile(io.BytesIO(api.get(f"{path}/export.zip").body)) as archive:
        assert b"aarch64" in archive.read("lowerlab-export/host.ll")
    path, _ = api.run("not a program", export=True)
    assert api.get(f"{path}/export.zip").status == 404


def test_the_page_exports_with_the_chosen_call_type(lab, tmp_path):
    lab.type_over(lab.program, MIXED)
    lab.page.get_by_text("More", exact=True).click()
    with lab.new_job():
        lab.page.get_by_label("Call type").select_option("packed")
    lab.page.get_by_text("More", exact=True).click()
    expect(lab.status).to_contain_text("Matches the reference")
    panel = lab.open_tab("LLVM IR")
    panel.get_by_role("button", name="Export").click()
    with lab.page.expect_download() as download:
        panel.get_by_role("link", name="Download .zip").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        archive.extractall(tmp_path)
    assert "@registry.find" in (tmp_path / "lowerlab-export/host.ll").read_text()
    assert make_test(tmp_path / "lowerlab-export")[0] == 0
