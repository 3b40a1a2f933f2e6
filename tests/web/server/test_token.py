"""A private playground, as a script, a browser and the command meet it."""

import pytest
from playwright.sync_api import expect

from tasks.settings import Settings, SettingsError
from tests.support.processes import Server, lowerlab
from tests.web.accessibility import serious_violations
from tests.web.support import PATIENCE_SECONDS, Playground
from web.app import create_app
from web.link_store.store import LinkStore
from web.server.access import COOKIE

TOKEN = "a=token=for/these+tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def private(tmp_path, monkeypatch):
    def make(token=TOKEN, **settings):
        for name, value in {"token": token, **settings}.items():
            monkeypatch.setenv(f"LOWERLAB_{name.upper()}", str(value))
        return create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path))).test_client()

    return make


@pytest.fixture(scope="module")
def server(playground, tmp_path_factory):
    environment = {"LOWERLAB_REDIS_URL": playground.redis_url, "LOWERLAB_TOKEN": TOKEN, "LOWERLAB_LOG": "text"}
    with Server(tmp_path_factory.mktemp("private"), "web", "--bind", "127.0.0.1:0", environment=environment) as web:
        yield web
    assert TOKEN not in web.log


def test_every_route_but_health_and_static_files_asks_for_the_token(private):
    client = private()
    routes = client.application.url_map.bind("localhost")
    admitted = set()
    for rule in routes.map.iter_rules():
        path = routes.build(
            rule.endpoint,
            dict.fromkeys(rule.arguments, 1) | ({"language": "llvm"} if "language" in rule.arguments else {}),
        )
        for method in rule.methods:
            answer = client.open(path, method=method)
            if answer.status_code != 401:
                admitted.add(rule.endpoint)
            assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
    assert admitted == {"static", "playground.health"}


def test_a_script_sends_it_in_a_header(private):
    client = private()
    assert client.get("/metrics", headers=BEARER).status_code == 200
    for wrong in ("Bearer", f"Bearer {TOKEN}x", "Bearer é", f"Basic {TOKEN}"):
        answer = client.get("/api/v1/devices", headers={"Authorization": wrong}, query_string={"token": TOKEN})
        assert answer.status_code == 401 and "LOWERLAB_TOKEN" in answer.json["error"]
        assert answer.headers["WWW-Authenticate"].startswith("Bearer")


def test_guesses_are_limited_in_every_form(private):
    client = private(guesses_per_minute=3)
    client.set_cookie(COOKIE, "in.guess")
    assert client.get("/").status_code == 401 and client.get_cookie(COOKIE) is None
    assert client.get("/", headers={"Authorization": "Bearer guess"}).status_code == 401
    assert [client.post("/", data={"token": "guess"}).status_code for _ in range(2)] == [401, 429]
    assert "3 wrong tokens a minute" in client.get("/api/v1/devices", headers=BEARER).json["error"]
    assert client.get("/", headers=BEARER, environ_base={"REMOTE_ADDR": "192.0.2.1"}).status_code == 200


@pytest.mark.parametrize(
    ("path", "location"),
    [("/compare", "/compare"), ("//other.example/x", "/other.example/x"), ("/\\other.example", "/%5Cother.example")],
)
def test_signing_in_leads_only_to_this_site(private, path, location):
    answer = private().post("/?a=b", data={"token": TOKEN}, environ_overrides={"PATH_INFO": path})
    assert (answer.status_code, answer.location) == (303, f"{location}?a=b")


def test_the_cookie_is_secure_behind_tls_and_dies_with_the_token(private):
    client = private(proxies=1)
    client.post("/", data={"token": TOKEN}, headers={"X-Forwarded-Proto": "https"})
    cookie = client.get_cookie(COOKIE)
    assert (cookie.secure, cookie.http_only, cookie.same_site) == (True, True, "Lax") and TOKEN not in cookie.value
    for token, status in [(TOKEN, 200), (f"new-{TOKEN}", 401)]:
        other = private(token)
        other.set_cookie(COOKIE, cookie.value)
        assert other.get("/lessons").status_code == status


def test_a_weak_token_is_refused_at_start_and_not_shown():
    with pytest.raises(SettingsError, match="LOWERLAB_TOKEN must be 16 to 256") as refusal:
        Settings.from_environment({"LOWERLAB_TOKEN": "hunter2"})
    assert "hunter2" not in str(refusal.value)


def test_a_browser_signs_in_once_and_lands_where_it_meant_to(server, browser):
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(address := f"{server.url.rstrip('/')}/lessons?from=mail#top")
        for token in ("not the token", TOKEN):
            page.get_by_label("Access token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            if token != TOKEN:
                expect(page.get_by_role("alert")).to_have_text("That is not the token")
                assert serious_violations(page) == []
        expect(page.get_by_label("Access token")).to_have_count(0)
        assert page.url == address and page.evaluate("document.cookie") == ""

        lab = Playground(page)
        page.goto(server.url)
        expect(lab.status).to_contain_text("Matches the reference")
        context.clear_cookies()
        page.keyboard.press("Control+Enter")
        expect(page.locator("#notice")).to_contain_text("You are signed out")


def test_the_command_takes_it_from_the_environment(server):
    share, own = ["share", "examples/programs/matmul.py", "--server", server.url], {"LOWERLAB_TOKEN": TOKEN}
    refused = lowerlab(*share)
    assert refused.returncode == 1 and "LOWERLAB_TOKEN" in refused.stderr
    link = lowerlab(*share, environment=own).stdout.strip()
    assert "LOWERLAB_TOKEN" in lowerlab("run", link, "--server", server.url).stderr
    assert lowerlab("run", link, "--server", server.url, environment=own).returncode == 0
