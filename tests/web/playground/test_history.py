"""Back, Forward, a reload and a bookmark, in real Chromium."""

import re

from playwright.sync_api import expect

from examples import EXAMPLES


def expect_url(lab, ending):
    expect(lab.page).to_have_url(re.compile(f"{re.escape(ending)}$"))


def expect_tab(lab, name):
    expect(lab.page.get_by_role("tab", selected=True)).to_have_accessible_name(name)


def test_back_and_forward_go_through_views_and_a_run_of_steps_is_one_entry(lab):
    page = lab.page
    lab.open_pass("Parse")
    entries = page.evaluate("history.length")
    for name in ("BindTarget", "ApplyDefaultSchedule"):
        page.keyboard.press("ArrowDown")
        lab.expect_pass(name)
    page.keyboard.press("ArrowRight")
    expect_url(lab, "pass=ApplyDefaultSchedule&step=1")
    assert page.evaluate("history.length") == entries + 1
    lab.open_tab("OpenCL C")
    expect_url(lab, "tab=opencl&pass=ApplyDefaultSchedule&step=1")

    job = lab.job_id
    page.go_back()
    expect_tab(lab, "Passes")
    page.go_back()
    lab.expect_pass("Parse")
    page.go_back()
    lab.expect_pass("SplitHostDevice")
    page.go_forward()
    page.go_forward()
    expect(lab.stage.get_by_label("Schedule step", exact=True)).to_have_value("1")
    assert lab.job_id == job  # nothing was run again


def test_back_goes_through_programs_and_loses_no_text_or_option(lab):
    page = lab.page
    with lab.new_job():
        page.get_by_label("Target").select_option("llvm")
    lab.type_over(lab.program, "my own words (")
    expect(page).to_have_url(re.compile("program=draft-"))
    lab.pick("OpenCL as the host")

    with lab.new_job():
        page.go_back()
    expect(lab.program).to_have_text("my own words (")
    with lab.new_job():
        page.go_back()
    expect(page).to_have_title("Vector add · lowerlab")
    expect(page.get_by_label("Target")).to_have_value("llvm")
    expect(lab.status).to_contain_text("Matches the reference")
    page.go_forward()
    expect(lab.program).to_have_text("my own words (")
    page.reload()
    expect(lab.program).to_have_text("my own words (")


def test_a_bookmark_opens_its_program_and_view_or_says_that_it_cannot(lab, playground):
    page, example = lab.page, next(each for each in EXAMPLES if each.title == "A divergent barrier")
    view = f"#program={example.name}&tab=graph&pass=Parse&line=12"
    page.goto("about:blank")
    page.goto(playground.url + view)
    lab.wait_until_done()
    expect(lab.program).to_contain_text("tvm_storage_sync")
    expect_tab(lab, "Graph")
    expect_url(lab, view)  # the page writes there what it shows

    page.goto("about:blank")
    page.goto(f"{playground.url}#program=draft-1&tab=nonsense&pass=%22%3E&step=-1&line=x")
    lab.wait_until_done()
    expect(page.get_by_text("is not in this browser")).to_be_visible()
    expect_tab(lab, "Passes")
    expect(lab.stage.get_by_role("heading")).to_be_visible()


def test_back_from_a_fork_returns_to_the_link(lab, api):
    page = lab.page
    link = api.post_json({"job": lab.job_id, "view": {"stage": "BindTarget"}}, path="/api/v1/links").json
    page.goto(link["url"])
    lab.expect_pass("BindTarget")
    expect(page).to_have_url(link["url"])
    lab.open_pass("Parse")
    expect_url(lab, "#tab=passes&pass=Parse")
    assert api.get(f"/api/v1/compare?left={link['id']}&right={page.url.replace('#', '%23')}").status == 200
    lab.type_over(lab.program, "a fork (")
    expect(page).to_have_url(re.compile("/#program=draft-"))

    page.go_back()
    expect(lab.program).to_contain_text("4096")
    expect(lab.status).to_contain_text("Frozen")
    lab.expect_pass("Parse")
    page.go_back()
    lab.expect_pass("BindTarget")
    page.go_forward()
    page.go_forward()
    expect(lab.program).to_have_text("a fork (")
    expect(page.locator("#shared")).to_be_hidden()


def test_a_lesson_s_entries_are_its_steps_and_each_keeps_its_view(lab):
    page = lab.page
    page.get_by_role("link", name="Lessons").click()
    page.locator(".cards h3 a").first.click()
    lab.wait_until_done()
    entries = page.evaluate("history.length")
    lab.open_tab("Outputs")
    page.get_by_role("button", name="Next", exact=True).click()
    expect(page).to_have_url(re.compile(r"\?step=2#"))
    assert page.evaluate("history.length") == entries + 1
    page.go_back()
    expect(page.locator("#guide-count")).to_contain_text("1 of")
    expect_tab(lab, "Outputs")
