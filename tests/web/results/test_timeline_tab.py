"""The Timeline tab, in a browser and for results that have little to show."""

import re
import zipfile
from pathlib import Path

from playwright.sync_api import expect

from compiler.runtime.recorder import MAX_STEPS
from compiler.stored.repro import MANIFEST
from tests.support.mixed import MIXED
from tests.web.accessibility import serious_violations
from web.app import create_app
from web.link_store.store import LinkStore

MANY_LAUNCHES = f"""@T.prim_func
def main(A: T.Buffer((4,), "int32")):
    for step in range({MAX_STEPS["call"] + 7}):
        for i in T.thread_binding(4, thread="threadIdx.x"):
            A[i] = A[i] + 1
"""


def test_bars_lead_to_their_code(lab):
    lab.type_over(lab.program, MIXED)
    lab.run()
    page, panel = lab.page, lab.open_tab("Timeline")

    def bar(name):
        return panel.get_by_role("link", name=re.compile(name))

    expect(panel.locator(".lane")).to_have_text(["Host", "Copies", "Device"])
    expect(panel.locator(".total")).to_have_text([re.compile("Host memory"), re.compile(r"n \* 24 bytes with reuse")])
    expect(bar("^e: float32.*takes over block from c")).to_be_visible()
    page.locator("#toggle-editor").click()  # as one would to teach, and so that axe judges this tab
    assert serious_violations(page) == []

    bar("The device runs fused_exp_tanh_multiply_kernel").focus()
    page.keyboard.press("ArrowRight")
    expect(panel.locator("#timeline .readout")).to_contain_text("The device runs negative_kernel")
    page.keyboard.press("Enter")
    expect(page.locator("#panel-opencl .wanted")).to_contain_text("__kernel void negative_kernel")

    lab.open_tab("Timeline")
    bar("The host runs sin").press("Enter")
    expect(page.locator("#panel-llvm .wanted")).to_contain_text("define internal i32 @host.sin")

    lab.open_tab("Timeline")
    plot = panel.locator(".plot")
    width = plot.bounding_box()["width"]
    panel.get_by_label("16\N{MULTIPLICATION SIGN}").check()
    assert round(plot.bounding_box()["width"] / width) == 16
    bar("The host waits for the copy of d").click()
    expect(page.locator("#panel-llvm code.followed", has_text="@runtime.copy")).to_contain_text("@name.d")

    lab.open_tab("Timeline")
    expect(bar("^Copy of d to the device")).to_have_class(re.compile("followed"))
    expect(bar("^e: float32")).to_have_class(re.compile("followed"))
    expect(bar("^Copy of c to the host")).not_to_have_class(re.compile("followed"))


def shown(api, source, **options):
    path, report = api.run(source, repeat=1, **options)
    answer = api.get(path.removeprefix("/api/v1") + "/timeline")
    assert answer.status == 200
    return " ".join(answer.body.decode().split()), report


def test_a_long_run_says_that_it_is_cut(api):
    text, report = shown(api, MANY_LAUNCHES)
    assert report["timeline"]["omitted"] == {"call": 7}
    assert "The call took 7 more steps than a timeline holds." in text
    assert "gave it none to plan" in text


def test_the_host_alone_with_no_planning(api):
    text, _ = shown(api, MIXED, target="llvm", disable_pass=["PlanMemory"])
    assert "all of this program runs on the host" in text
    assert "PlanMemory is off" in text


def test_a_refused_program(api):
    text, _ = shown(api, "not a program")
    assert "did not run to its end" in text
    assert "did not pass through PlanMemory" in text


def test_a_link_from_before_there_were_timelines(tmp_path):
    link_id = "vmk3yrryyzpiot4p"
    with zipfile.ZipFile(Path(__file__).parents[2] / "links" / "format-1.zip") as archive:
        archive.extractall(tmp_path)
    (tmp_path / "manifests").mkdir()
    (tmp_path / MANIFEST).rename(tmp_path / "manifests" / f"{link_id}.json")
    client = create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path))).test_client()
    assert client.get(f"/jobs/{link_id}/timeline").text.count("Run the program again") == 2
