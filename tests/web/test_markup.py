"""Markup goes into every string that a user controls, and must come out as text wherever it is shown."""

import json
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support.small_model import classifier
from web.app import create_app
from web.link_store.store import LinkStore

# It would close any context that it was pasted into unescaped, and leave an element or an attribute named `x-mark`.
MARKUP = """'" x-mark="1"></script></template></textarea></title></option>--><x-mark>`<x-mark>`"""
NAME = json.dumps(MARKUP)
LOOPS = f"""\
@T.prim_func
def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32"), n: T.int32):
    # {MARKUP}
    T.func_attr({{{NAME}: {NAME}}})
    assert n < 1000, {NAME}
    for i in range(8):
        with T.block({NAME}):
            vi = T.axis.spatial(8, i)
            B[vi] = A[vi] * 2.0
"""
SCHEDULE = f"# {MARKUP}\n(i,) = sch.get_loops(sch.get_block({NAME}))\nsch.bind(i, 'threadIdx.x')\n"

_FIND_MARKS = """() => {
  const roots = [document, ...[...document.querySelectorAll("template")].map((each) => each.content)];
  return roots.flatMap((root) => [...root.querySelectorAll("x-mark, [x-mark]")]).map((each) => each.outerHTML);
}"""
_VISIT_SLIDES = f"""async () => {{
  const found = [];
  for (const entry of document.querySelectorAll("#menu [data-slide]")) {{
    entry.click();
    do await new Promise((resolve) => setTimeout(resolve, 5));
    while (!document.querySelector("#slide[aria-busy=false]"));
    found.push(({_FIND_MARKS})());
  }}
  return found;
}}"""


def model():
    made = classifier(first_node=MARKUP)
    made.producer_name = made.doc_string = made.graph.name = MARKUP
    made.graph.node[0].output[0] = made.graph.node[1].input[0] = f"middle{MARKUP}"
    made.graph.node[0].input[0] = made.graph.input[0].name = f"in{MARKUP}"
    made.graph.node[0].input[1] = made.graph.initializer[0].name = f"weight{MARKUP}"
    made.graph.node[-1].output[0] = made.graph.output[0].name = f"out{MARKUP}"
    return made.SerializeToString()


def assert_text(page, shown=False):
    assert page.evaluate(_FIND_MARKS) == []
    if shown:
        expect(page.locator("body")).to_contain_text("--><x-mark>")


def visit_tabs(lab):
    for tab in lab.page.get_by_role("tab").all():
        tab.click()
        expect(lab.page.locator("[role=tabpanel]:visible .pending.htmx-request")).to_have_count(0)
        expect(lab.page.locator("[role=tabpanel]:visible > .pending")).to_have_count(0)
        assert_text(lab.page)


def visit_slides(page, url):
    page.goto(url)
    expect(page.locator("#slide[aria-busy=false]")).to_be_visible()
    found = page.evaluate(_VISIT_SLIDES)
    assert len(found) > 3 and not any(found)


def upload_model(lab):
    with lab.new_job():
        lab.page.locator("#file").set_input_files({"name": f"{MARKUP}.onnx", "mimeType": "x/y", "buffer": model()})
    expect(lab.status).to_contain_text("Matches the reference")
    assert_text(lab.page, shown=True)


def share(lab, api):
    view = {"tab": "passes", "stage": MARKUP, "follow": MARKUP}
    notes = [{"title": MARKUP[-60:], "text": f"{MARKUP} [a](javascript:alert(1)) ![b]({MARKUP})", "view": view}]
    return api.post_json({"job": lab.job_id, "notes": notes}, path="/api/v1/links").json["url"]


def test_a_model_s_names_stay_text_in_every_tab_and_on_its_link(lab, api):
    upload_model(lab)
    visit_tabs(lab)
    lab.page.goto(share(lab, api))
    assert_text(lab.page, shown=True)
    expect(lab.page.locator("a[href^='javascript']")).to_have_count(0)


def test_markup_stays_text_everywhere(lab, api, playground, tmp_path):
    page, site, links = lab.page, playground.url.rstrip("/"), []
    upload_model(lab)
    links.append(share(lab, api))

    lab.pick("A divergent barrier")
    lab.type_over(lab.program, LOOPS)
    page.locator("#schedule-pane").evaluate("pane => pane.open = true")
    lab.type_over(lab.schedule, SCHEDULE)
    lab.run()
    expect(lab.status).to_contain_text("Matches the reference")
    visit_tabs(lab)
    links.append(share(lab, api))

    lab.type_over(lab.program, LOOPS.replace("< 1000", "< 1000 and n > 1000"))
    lab.run()
    expect(page.locator("#diagnostics")).to_contain_text("<x-mark>")
    visit_tabs(lab)
    links.append(share(lab, api))

    names = [dict.fromkeys([option], MARKUP) for option in ("target", "host", "device", "entry", "offload", "records")]
    for options in [*names, {"disable_pass": [MARKUP]}, {"dim": {MARKUP: 1}}, {"schedule": MARKUP}]:
        job = api.run(LOOPS, **options)[0].rpartition("/")[2]
        page.goto(api.post_json({"job": job}, path="/api/v1/links").json["url"])
        lab.wait_until_done()
        assert_text(page)
        page.goto(f"{site}/compare?left={job}&right={quote(links[1])}")
        assert_text(page)

    for link in links:
        page.goto(link)
        lab.wait_until_done()
        assert_text(page, shown=True)
        page.get_by_role("button", name="Share", exact=True).click()
        expect(page.get_by_role("dialog")).to_be_visible()
        assert_text(page)
        (offline := tmp_path / "offline.html").write_bytes(
            api.get(f"/api/v1/links/{link.rpartition('/')[2]}/offline.html").body
        )
        for url in (f"{link}/present", f"{link}/embed", offline.as_uri()):
            visit_slides(page, url)
        page.goto(f"{site}/compare?left={quote(link)}&right={quote(links[0] if link != links[0] else links[1])}")
        assert_text(page, shown=True)

    assert lab.console_errors == []
    page.goto(f"{site}/compare?left={quote(links[0])}&right={quote(links[0])}&left_text={quote(MARKUP)}")
    assert_text(page, shown=True)
    lab.console_errors.clear()  # that page is a 404


def assert_guarded(headers):
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy and "*" not in policy
    assert (headers["X-Content-Type-Options"], headers["Referrer-Policy"]) == ("nosniff", "same-origin")
    assert "x-mark" not in str(headers)


def test_every_kind_of_answer_has_the_policy_and_no_user_s_text_in_its_headers(api):
    path, _ = api.finish(api.post_form(file=model()))
    fragments, marked = path.removeprefix("/api/v1"), quote(f"\r\nx-mark: {MARKUP}", safe="")
    found = ["/", "/static/logo.svg", "/static/css/page.css", "/healthz", "/metrics"]
    found += [path, f"{path}/outputs.npz", f"{fragments}/passes/0/text"]
    answers = [api.get(each) for each in (*found, f"/{marked}", f"/api/v1/jobs/{marked}", f"/static/{marked}")]
    answers += [api.get("/", {"Host": "other.example"}), api.request("PUT", "/"), api.post_json({MARKUP: 1})]
    answers.append(api.request("POST", "/jobs", headers={"Content-Length": str(2**30)}))
    assert [answer.status for answer in answers] == [200] * len(found) + [404, 404, 404, 403, 405, 400, 413]
    for answer in answers:
        assert_guarded(answer.headers)


def test_a_fault_of_ours_has_the_policy_and_shows_nothing_of_itself(tmp_path, caplog):
    app = create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path)))
    app.add_url_rule("/broken/<secret>", "broken", lambda secret: 1 / 0)
    answer = app.test_client().get("/broken/a-link-s-id")
    assert answer.status_code == 500 and "ZeroDivisionError" not in answer.text
    assert_guarded(answer.headers)
    assert "ZeroDivisionError" in caplog.text and "a-link-s-id" not in caplog.text
