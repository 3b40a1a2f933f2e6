"""Themes, panes, pass search, keyboard help and copy buttons, in real Chromium."""

from playwright.sync_api import expect

from examples import EXAMPLES

WHITE, NEAR_BLACK = "rgb(255, 255, 255)", "rgb(20, 22, 29)"


def drag(page, divider, right=0, down=0):
    box = divider.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + right, y + down)
    page.mouse.up()


def copied_by(page, name):
    page.get_by_role("button", name=name).click()
    expect(page.locator(":focus")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_the_theme_holds_on_every_page_from_its_first_paint(lab, playground):
    page, body = lab.page, lab.page.locator("body")
    expect(body).to_have_css("background-color", WHITE)
    page.get_by_role("button", name="Switch between light and dark").click()
    expect(body).to_have_css("background-color", NEAR_BLACK)

    page.add_init_script("""new MutationObserver(() => {
        if (document.body) window.firstTheme ??= document.documentElement.dataset.theme ?? "none";
    }).observe(document, { childList: true, subtree: true })""")
    for path in (f"/compare?left={lab.job_id}&right={lab.job_id}", "/lessons", "/no-such-page"):
        page.goto(playground.url.rstrip("/") + path)
        assert page.evaluate("firstTheme") == "dark", path
        expect(body).to_have_css("background-color", NEAR_BLACK)
    assert ["404" in error for error in lab.console_errors] == [True]
    lab.console_errors.clear()

    page.get_by_role("button", name="Switch between light and dark").click()
    page.go_back()
    expect(body).to_have_css("background-color", WHITE)


def test_each_pane_is_resized_by_pointer_and_by_keyboard_and_keeps_its_size(lab):
    page = lab.page
    lab.pick("Matmul, tiled by a schedule")
    panes = [
        ("Width of the editor", "#program", "width", {"right": -60}, -60, "ArrowRight"),
        ("Width of the list of passes", "#pass-pane", "width", {"right": 50}, 50, "ArrowRight"),
        ("Height of the schedule", "#schedule-editor", "height", {"down": -40}, 40, "ArrowUp"),
    ]
    sizes = {}
    for name, pane, extent, movement, growth, growing_key in panes:
        divider, before = page.get_by_role("separator", name=name), page.locator(pane).bounding_box()[extent]
        drag(page, divider, **movement)
        assert round(page.locator(pane).bounding_box()[extent] - before) == growth, name
        divider.press(growing_key)
        sizes[pane, extent] = page.locator(pane).bounding_box()[extent]
        assert sizes[pane, extent] > before + growth + 10, name
    page.reload()
    lab.wait_until_done()
    assert {(pane, extent): page.locator(pane).bounding_box()[extent] for pane, extent in sizes} == sizes

    divider = page.get_by_role("separator", name="Width of the editor")
    drag(page, divider, right=-350)
    expect(lab.program).to_be_hidden()
    page.get_by_role("button", name="Show the editor").click()
    expect(lab.program).to_be_visible()
    for key, is_visible in [("Enter", False), ("ArrowRight", True)]:
        divider.press(key)
        expect(lab.program).to_be_visible(visible=is_visible)


def test_the_tabs_fit_in_one_row_and_a_pass_is_found_by_name(lab):
    page, field = lab.page, lab.page.get_by_role("searchbox", name="Find a pass")
    boxes = [tab.bounding_box() for tab in page.get_by_role("tab").all()]
    assert len({box["y"] for box in boxes}) == 1 and boxes[-1]["x"] + boxes[-1]["width"] <= 1280
    for tab, side in [("OpenCL C", "device code"), ("LLVM IR", "host code"), ("Assembly", "host code")]:
        expect(page.get_by_role("tab", name=tab)).to_have_accessible_description(side)

    folded = page.locator('.pass[data-key="ThreadSync"]')
    expect(folded).to_be_hidden()
    lab.open_tab("Outputs")
    page.keyboard.press("/")
    page.keyboard.type("sync THREAD")
    expect(page.locator(".pass:visible")).to_have_text(["ThreadSync"])
    page.keyboard.press("Enter")
    lab.expect_pass("ThreadSync")
    expect(folded).to_be_focused()
    lab.run()
    expect(page.locator(".pass:visible")).to_have_text(["ThreadSync"])

    field.fill("<b>nothing")
    field.press("Enter")
    expect(page.get_by_text("No pass has “<b>nothing” in its name.")).to_be_visible()
    lab.expect_pass("ThreadSync")
    field.press("Escape")
    expect(page.locator('.pass[data-key="Parse"]')).to_be_visible()


def test_the_help_opens_by_key_and_by_button_but_not_while_typing(lab):
    page, dialog = lab.page, lab.page.get_by_role("dialog", name="Keyboard shortcuts")
    page.keyboard.press("?")
    expect(dialog).to_contain_text("Find a pass by name")
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    page.get_by_role("button", name="Keyboard shortcuts").click()
    dialog.get_by_role("button", name="Close").click()

    lab.type_over(lab.program, "a")
    page.keyboard.type("/?")
    expect(lab.program).to_have_text("a/?")
    expect(dialog).to_be_hidden()
    page.keyboard.press("ControlOrMeta+/")
    expect(lab.program).to_have_text("# a/?")


def test_programs_outputs_diagnostics_and_compared_texts_are_copied(lab, api):
    page = lab.page
    compare_url = page.get_by_role("link", name="Compare").evaluate("link => link.href")
    report = api.get(f"/api/v1/jobs/{lab.job_id}").json["report"]
    assert copied_by(page, "Copy the program") == EXAMPLES[0].source
    lab.open_tab("Outputs")
    assert copied_by(page, "Copy the values of C") == report["outputs"][0]["preview"]

    page.get_by_text("split, reorder and bind").click()
    lab.type_over(lab.schedule, 'sch.get_block("<absent>")')
    lab.run()
    assert copied_by(page, "Copy the schedule") == 'sch.get_block("<absent>")'
    fault = api.get(f"/api/v1/jobs/{lab.job_id}").json["report"]["diagnostics"][0]
    text = copied_by(page, "Copy the error")
    assert text.startswith(f"error [{fault['code']}] at schedule line 1")
    assert fault["message"] in text and fault["fix"] in text

    page.goto(f"{compare_url}&right_text=opencl")
    assert copied_by(page, "Copy the right text") == report["sources"]["opencl"]
