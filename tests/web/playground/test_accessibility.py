"""The main views on a phone, and as axe-core judges them in both themes."""

from playwright.sync_api import expect

from tests.web.accessibility import serious_violations

PHONE = {"width": 390, "height": 844}


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def share(lab, api, **view):
    return api.post_json({"job": lab.job_id, "view": view}, path="/api/v1/links").json["url"]


def open_comparison(lab, playground):
    lab.page.goto(f"{playground.url.rstrip('/')}/compare?left={lab.job_id}&right={lab.job_id}&right_text=BindTarget")


def test_a_link_opens_on_a_phone_at_what_its_sender_saw(lab, api, playground):
    page = lab.page
    page.set_viewport_size(PHONE)
    page.goto(share(lab, api, stage="LowerOpaqueBlock", lines=[12, 13]))
    lab.expect_pass("LowerOpaqueBlock")
    expect(lab.stage.get_by_role("heading")).to_be_in_viewport(ratio=1)
    expect(lab.status.get_by_role("button", name="Share")).to_be_in_viewport(ratio=1)
    expect(lab.program).to_be_hidden()
    expect(page.get_by_label("Target")).to_be_hidden()
    assert serious_violations(page) == []

    for tab in page.get_by_role("tab").all():
        expect(tab).to_be_in_viewport(ratio=1)
        tab.click()
        expect(page.locator("[role=tabpanel]:visible .pending")).to_have_count(0)
        assert not scrolls_sideways(page), tab.text_content()

    page.get_by_role("button", name="Editor", exact=True).click()
    page.get_by_role("button", name="Options", exact=True).click()
    expect(lab.program).to_be_in_viewport()
    expect(page.get_by_label("Target")).to_be_in_viewport(ratio=1)
    assert not scrolls_sideways(page)

    open_comparison(lab, playground)
    assert not scrolls_sideways(page)
    assert page.locator(".function").first.bounding_box()["width"] > 340


def test_axe_passes_the_playground_with_a_diagnostic(lab):
    lab.pick("A divergent barrier")
    lab.open_pass("Parse")
    lab.page.get_by_text("split, reorder and bind").click()
    assert serious_violations(lab.page) == []


def test_axe_passes_every_tab_of_a_graph(lab):
    lab.pick("Relay across CPU and OpenCL")
    for tab, part in [
        ("Passes", ".code"),
        ("Graph", ".box"),
        ("OpenCL C", ".code"),
        ("LLVM IR", ".function"),
        ("Assembly", ".function"),
        ("Outputs", ".output"),
        ("Timings", "#roofline"),
        ("Tune", "#tune"),
    ]:
        panel = lab.open_tab(tab)
        if tab == "Timings":
            panel.locator("#run-timings + *").evaluate("element => element.scrollIntoView()")
        expect(panel.locator(part).first).to_be_visible()
        assert serious_violations(lab.page) == [], tab


def test_axe_passes_the_dialogs_a_search_and_the_other_pages(lab, api, playground):
    page = lab.page
    lab.stage.get_by_role("button", name="Side by side").click()
    expect(lab.stage.locator(".split").first).to_be_visible()
    page.get_by_role("searchbox").fill("lower")
    page.get_by_text("More", exact=True).click()
    assert serious_violations(page) == []
    for button in ("Share", "Keyboard shortcuts"):
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("dialog")).to_be_visible()
        assert serious_violations(page) == [], button
        page.keyboard.press("Escape")

    tune = lab.open_tab("Tune")
    tune.get_by_label("Trials").fill("3")
    tune.get_by_role("button", name="Start").click()
    expect(page.locator("#search")).to_have_attribute("data-state", "done")
    assert serious_violations(page) == []

    page.goto(share(lab, api, stage="SplitHostDevice"))
    lab.expect_pass("SplitHostDevice")
    assert serious_violations(page) == []
    open_comparison(lab, playground)
    assert serious_violations(page) == []
    page.goto(f"{playground.url.rstrip('/')}/no-such-page")
    assert serious_violations(page) == []
    assert ["404" in error for error in lab.console_errors] == [True]
    lab.console_errors.clear()
