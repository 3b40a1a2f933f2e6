"""Completion and hover help in the editors."""

from playwright.sync_api import expect

from tests.web.accessibility import serious_violations

RELAY = '#[version = "0.0.5"]\ndef @main(%x: Tensor[(4), float32]) {\n  '
ONNX = '<ir_version: 8, opset_import: ["" : 17]>\nmodel (float[4] x) => (float[4] y) {\n  '


def test_names_are_completed_and_explained_and_keys_keep_their_meaning(lab):
    page, keys = lab.page, lab.page.keyboard
    choices, card = page.get_by_role("listbox", name="Completions"), page.locator(".name-help")
    lines = lab.program.locator(".cm-line")
    assert not page.evaluate("performance.getEntriesByType('resource').some(each => each.name.endsWith('ary.json'))")

    lab.type_over(lab.program, "y = ")
    keys.type("R.rel")
    expect(choices.get_by_role("option").first).to_have_text("nn.relu(x)")
    keys.press("Enter")  # nothing was chosen
    expect(lines).to_have_text(["y = R.rel", ""])

    keys.type("vk = T.axis.red")
    expect(choices.get_by_role("option")).to_have_text(["reduce(extent, value)"])
    keys.press("ArrowDown")
    expect(card).to_contain_text("like k in a matmul")
    keys.press("Enter")
    expect(lines).to_have_text(["y = R.rel", "vk = T.axis.reduce"])

    lines.last.hover(position={"x": 80, "y": 10})  # over `axis`
    expect(card).to_contain_text("T.axis.reduce(extent, value)")

    keys.type(" + T.")
    expect(choices).to_contain_text("launch_kernel")
    expect(choices).not_to_contain_text("sblock")
    keys.press("ArrowDown")
    expect(card).to_be_visible()
    assert serious_violations(page) == []
    lab.run()  # with a completion chosen
    expect(lines.last).to_have_text("vk = T.axis.reduce + T.")

    for text in ("# see ", 'name = "', RELAY, ONNX, "A.", "sch."):
        lab.type_over(lab.program, text)
        keys.type("T.gr")
        keys.press("Control+Space")
        page.wait_for_timeout(250)  # longer than CodeMirror waits before it asks
        assert choices.count() == 0, text

    page.locator("summary", has_text="Schedule").click()
    lab.type_over(lab.schedule, "")
    keys.type("sch.spl")
    expect(choices.get_by_role("option").first).to_have_text("split(loop, factors, disable_predication=False)")
    keys.press("ArrowDown")
    keys.press("Tab")
    expect(lab.schedule).to_have_text("sch.split")
