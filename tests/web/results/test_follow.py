"""Following a line through the page, and the Boundary tab."""

import re

from playwright.sync_api import expect

from tests.web.accessibility import serious_violations

STORE = "C[vi] = A[vi] + B[vi]"  # line 13 of the first example


def marked(within, text):
    return within.locator("code.followed", has_text=text).first


def test_a_source_line_is_marked_in_passes_sources_and_timings(lab):
    page, bar = lab.page, lab.page.locator("#following")
    page.locator("#source-editor .cm-lineNumbers").get_by_text("13", exact=True).click()
    expect(page.locator(".cm-followed")).to_contain_text(STORE)
    expect(marked(lab.stage, "C[item] = A[item] + B[item]")).to_be_in_viewport()
    expect(lab.stage.locator("code.followed", has_text="launch_thread")).to_have_count(0)
    expect(page.locator('.pass[data-key="SplitHostDevice"]')).to_have_class(re.compile("touched"))
    expect(page.locator('.pass[data-key="BindTarget"]')).not_to_have_class(re.compile("touched"))
    assert serious_violations(page) == []

    bar.get_by_role("button", name="LowerOpaqueBlock").click()
    lab.expect_pass("LowerOpaqueBlock")
    expect(marked(lab.stage, "C[blockIdx_x * 256")).to_be_in_viewport()
    bar.get_by_role("button", name="OpenCL C").click()
    expect(marked(page.locator("#panel-opencl"), "C[item] =")).to_be_in_viewport()
    launch = lab.open_tab("LLVM IR")
    expect(marked(launch, "@runtime.launch")).to_be_in_viewport()
    expect(marked(launch, "@runtime.launch")).to_have_class(re.compile("on-host"))
    expect(lab.open_tab("Timings").locator("tr.followed")).to_contain_text("main_kernel")

    page.keyboard.press("Escape")
    expect(bar).to_be_hidden()
    expect(page.locator(".followed, .cm-followed, .touched")).to_have_count(0)


def test_generated_code_and_timings_lead_back_until_the_text_is_edited(lab):
    page, line = lab.page, lab.page.locator(".cm-followed")
    lab.open_tab("OpenCL C").get_by_text("C[item] = A[item] + B[item];").click()
    expect(line).to_contain_text(STORE)

    page.locator("#panel-opencl code[tabindex]").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(line).to_contain_text("A: T.Buffer")  # the second line, under the attribute, has the first parameter

    lab.open_tab("Timings").get_by_role("button", name="line 13").click()
    expect(line).to_contain_text(STORE)

    lab.program.focus()
    page.keyboard.press("ControlOrMeta+Home")
    page.keyboard.press("Enter")
    expect(line).to_have_count(0)
    page.keyboard.press("Alt+f")
    expect(page.locator("#notice")).to_contain_text("Run the program first")


def test_a_changed_line_says_why(lab):
    lab.pick("Matmul, tiled by a schedule")
    lab.lines("added", "blockIdx.y").click()
    expect(lab.page.locator("#why")).to_contain_text("Line 6 of the schedule last wrote it with sch.bind(i")
    lab.open_pass("Simplify")
    expect(lab.page.locator("#why")).to_be_hidden()
    expect(lab.lines("added", "= 0.0")).to_have_attribute("data-why", "collect_terms")
    lab.lines("added", "= 0.0").click()
    expect(lab.page.locator("#why")).to_contain_text("collect_terms: (i * 4 + j) * 8 + 0 is i * 32 + j * 8")


def test_a_models_node_is_followed_from_the_graph_into_its_kernel(lab):
    page = lab.page
    lab.pick("A classifier in ONNX text")
    lab.open_tab("Graph").get_by_role("button", name="Fit").click()
    page.locator(".operation", has_text="tanh").click()
    expect(page.locator("#following")).to_contain_text(re.compile(r"node \S*(Tanh|squashed)"))
    expect(marked(page.locator("#panel-opencl"), "polynomial_tanh_float")).to_be_visible()
    expect(page.locator(".cm-followed")).to_have_count(0)  # the editor holds ONNX, whose lines are others
    expect(lab.open_tab("Graph").locator(".operation.followed")).to_contain_text("tanh")
    expect(lab.open_tab("Boundary").get_by_role("heading").last).to_contain_text("tanh")

    page.locator("#following [data-line]").click()
    expect(page.locator(".cm-followed")).to_contain_text("R.tanh")


def test_the_boundary_joins_each_argument_to_its_parameter_and_draws_the_grid(lab):
    panel = lab.open_tab("Boundary")
    host, device = panel.locator("header.host"), panel.locator("header.device")
    expect(host).to_contain_text(re.compile(r"host main\s+Target llvm. Calling convention 1, packed"))
    expect(device).to_contain_text(re.compile(r"device main_kernel\s+Target opencl. Calling convention 2, kernel"))
    expect(panel.get_by_role("row").nth(3).get_by_role("cell")).to_have_text(
        ["C", "buffer, written", "__global float* restrict C"]
    )
    expect(panel.locator("figure").first.locator("rect")).to_have_count(16)
    expect(panel).to_contain_text("runs 4,096 times")
    left, right = (panel.locator(f"code.on-{side}").first.bounding_box() for side in ("host", "device"))
    assert left["x"] + left["width"] < right["x"]
    assert serious_violations(lab.page) == []

    lab.pick("MLP with a symbolic batch")
    expect(host).to_contain_text("Calling convention 0, default")
    expect(panel.get_by_role("row", name="by value")).to_contain_text("const long n")
    expect(panel).to_contain_text("with the sizes of this run")
    panel.get_by_role("combobox").select_option(index=1)
    expect(device).to_contain_text("matmul1")

    with lab.new_job():
        lab.page.get_by_label("Target").select_option("llvm")
    expect(panel).to_contain_text("all of this program runs on the host")
