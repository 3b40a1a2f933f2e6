"""`/docs`, as a real server builds and serves it."""

import dataclasses
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from compiler.frontends.onnx.table import CONVERTERS as ONNX
from compiler.frontends.pytorch.operators.table import CONVERTERS as PYTORCH
from compiler.frontends.relay.operators.table import CONVERTERS as RELAY
from compiler.job.options import Options
from compiler.ops.table import OPERATORS
from compiler.passes.pipeline import PASSES
from compiler.results.report import Report
from lowerlab.cli import lowerlab
from lowerlab.stack.environment import KNOWN
from tasks.settings import Settings, variable
from tests.web.accessibility import serious_violations
from tests.web.support import PATIENCE_SECONDS
from web import manual
from web.app import create_app
from web.link_store.store import LinkStore


def article(api, path):
    answer = api.get(f"/docs/{path}/")
    assert answer.status == 200, answer.body
    return BeautifulSoup(answer.body, "html.parser").article


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("command", [f"lowerlab {name}" for name in lowerlab.commands]),
        ("settings", KNOWN),
        ("options", Options.model_fields),
        ("report", Report.model_fields),
        ("operators", [f"R.{name}" for name in OPERATORS]),
        ("onnx", [name for _, name in ONNX]),
        ("pytorch", PYTORCH.keys() - {"_update"}),
        ("relay", RELAY),
        ("passes", PASSES),
        ("schedules", ["sch.split", "sch.pad_einsum"]),
        ("http", ["POST /api/v1/jobs", "GET /api/v1/links/{link_id}/repro"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "names",
)
def test_the_reference_lists_everything(api, page, names):
    listed = article(api, f"reference/{page}").select("code, h3")
    text = "\n".join(each.text.strip() for each in listed)
    assert [name for name in names if not re.search(rf"^{re.escape(name)}(?![\w.])", text, re.MULTILINE)] == []


def test_each_setting_has_its_default(api):
    rows = [[cell.text for cell in row("td")][:2] for row in article(api, "reference/settings")("tr")]
    assert [each for each in dataclasses.fields(Settings) if [variable(each.name), str(each.default)] not in rows] == []


def test_a_field_has_the_comment_that_stands_beside_it(api):
    rows = [[cell.text for cell in row("td")] for row in article(api, "reference/report")("tr")]
    assert ["spread_ms", "number", "the interquartile range"] in rows


@pytest.mark.parametrize(("path", "leads_to"), [("/docs", "/docs/"), ("/docs/guide/tour", "/docs/guide/tour/")])
def test_an_address_may_lack_its_slash(api, path, leads_to):
    assert api.get(path).headers["Location"].endswith(leads_to)


@pytest.mark.parametrize("path", ["nothing/", "../lock.", "%2e%2e/lock.", "tooling/site.yml", "a%00.png"])
def test_only_the_site_is_served(api, path):
    assert api.get(f"/docs/{path}").status == 404


@pytest.fixture
def reader(browser, playground):
    """A request to another host, a missing file and a breach of the content security policy each fail the test."""
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    faults = []
    with browser.new_context(base_url=playground.url, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        context.route(
            lambda url: not url.startswith(f"{playground.url}/"),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        context.on("console", lambda message: message.type == "error" and faults.append(message.text))
        context.on("weberror", lambda error: faults.append(str(error.error)))
        yield context.new_page()
    assert faults == []


def test_every_page_loads_whole_and_fits_a_phone(reader):
    reader.set_viewport_size({"width": 375, "height": 700})
    assert "script-src 'self';" in reader.goto("/docs").headers["content-security-policy"]
    expect(reader.locator("#menu")).to_be_hidden()
    reader.get_by_role("button", name="Contents").click()
    expect(reader.get_by_role("navigation").get_by_role("link", name="A first tour")).to_be_visible()
    addresses = reader.locator("#menu a").evaluate_all("links => links.map(link => link.href)")
    assert len(addresses) > 50
    for address in addresses:
        assert reader.goto(address).ok
        assert reader.evaluate("document.documentElement.scrollWidth") <= 375, address
        assert not re.search(r"\{[{%] |^\| |Sentinel", reader.locator("article").inner_text(), re.MULTILINE), address


def test_reading_searching_and_copying(reader):
    reader.goto("/docs/guide/tour/")
    assert serious_violations(reader) == []
    reader.get_by_role("button", name="Copy").nth(1).click()
    assert reader.evaluate("navigator.clipboard.readText()") == "lowerlab run examples/programs/vector_add.py\n"
    reader.get_by_role("searchbox").fill("--bisect")
    reader.locator("#found").get_by_role("link", name="Bisecting", exact=True).click()
    expect(reader).to_have_url(re.compile("/docs/reference/stages/#bisecting"))


def test_the_playground_and_the_manual_lead_to_each_other(reader):
    reader.goto("/#program=divergent_barrier")
    with reader.context.expect_page() as opened:
        reader.get_by_role("link", name="divergent-barrier").click()
    expect(opened.value.locator("h3:target")).to_contain_text("divergent-barrier")
    reader.get_by_role("button", name="Switch between light and dark").click()
    reader.get_by_role("link", name="Manual").click()
    expect(reader.locator("h1")).to_contain_text("The lowerlab manual")
    expect(reader.locator("html")).to_have_attribute("data-theme", "dark")
    reader.get_by_role("link", name="Playground", exact=True).click()
    expect(reader.locator("#workspace")).to_be_visible()


@pytest.fixture
def small_manual(tmp_path, monkeypatch):
    """The one page of a manual that MkDocs builds in a moment."""
    (tmp_path / "docs/tooling").mkdir(parents=True)
    (tmp_path / "docs/tooling/site.yml").write_text("site_name: small\nplugins: []")
    (tmp_path / "docs/index.md").write_text("# First edition")
    monkeypatch.setattr(manual, "ROOT", tmp_path)
    monkeypatch.setenv("LOWERLAB_HOME", str(tmp_path / "home"))
    return tmp_path / "docs/index.md"


def new_app(folder):
    return create_app(f"unix://{folder}/no-redis", LinkStore(str(folder / "links")))


def builds(folder):
    return sorted(folder.glob("home/manual/*/"))


def test_it_is_built_on_demand_and_again_after_a_change(small_manual, tmp_path):
    client = new_app(tmp_path).test_client()
    assert builds(tmp_path) == []
    first = client.get("/docs/")
    assert "First edition" in first.text
    assert client.get("/docs/", headers={"If-None-Match": first.headers["ETag"]}).status_code == 304

    (tmp_path / "compiler").mkdir()
    (tmp_path / "compiler/new_pass.py").touch()
    assert client.get("/docs/").status_code == 200 and len(builds(tmp_path)) == 2
    for edition in ("Second edition", "The third edition"):
        small_manual.write_text(f"# {edition}")
        assert edition in client.get("/docs/").text
    assert len(builds(tmp_path)) == 3


def test_a_crowd_causes_one_build(small_manual, tmp_path):
    app = new_app(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: app.test_client().get("/docs/"), range(8)))
    assert sum(each.status_code == 200 for each in answers) >= 4 and len(builds(tmp_path)) == 1
    assert all(each.status_code == 200 or "being built" in each.text for each in answers)


def test_a_failed_build_is_explained_and_tried_again(small_manual, tmp_path, caplog):
    client = new_app(tmp_path).test_client()
    small_manual.write_bytes(b"\xff")
    assert client.get("/docs/").status_code == 503
    assert "index.md" in caplog.text
    small_manual.write_text("# Mended")
    assert "Mended" in client.get("/docs/").text


def test_a_private_playground_asks_for_its_token_before_it_builds(small_manual, tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLAB_TOKEN", token := os.urandom(16).hex())
    client = new_app(tmp_path).test_client()
    assert client.get("/docs/").status_code == 401 and builds(tmp_path) == []
    assert client.get("/docs/", headers={"Authorization": f"Bearer {token}"}).status_code == 200
