"""What strangers may see: one embedded link of a private playground, and no playground's metrics."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.processes import Server
from tests.web.server.test_token import BEARER, TOKEN
from tests.web.support import Api
from tests.web.viewer.test_viewer import DOUBLE, course, page  # noqa: F401
from web.app import create_app
from web.link_store.store import LinkStore
from web.server.security import FRAMED, VIEWER_PARTS


@pytest.fixture(scope="module")
def links(tmp_path_factory):
    return tmp_path_factory.mktemp("links")


@pytest.fixture(scope="module")
def private(playground, links, tmp_path_factory):
    environment = {"LOWERLAB_REDIS_URL": playground.redis_url, "LOWERLAB_TOKEN": TOKEN, "LOWERLAB_LOG": "text"}
    environment |= {"LOWERLAB_LINKS": str(links), "LOWERLAB_WEB_PROCESSES": "2"}
    with Server(tmp_path_factory.mktemp("private"), "web", "--bind", "127.0.0.1:0", environment=environment) as web:
        yield web


@pytest.fixture(scope="module")
def job(playground):
    return Api(playground.url).run(DOUBLE)[0].rpartition("/")[2]


@pytest.fixture(scope="module")
def snippet(private, job):
    """As the Share dialog gives it to somebody who has the token."""
    dialog = Api(private.url).request("POST", f"/jobs/{job}/share", headers=BEARER).body.decode()
    assert TOKEN not in dialog
    return re.search(r'id="share-embed" readonly value="(.*?)"', dialog)[1]


@pytest.fixture(scope="module")
def embed(snippet):
    return urlsplit(re.search("src=&#34;(.*?)&#34;", snippet)[1])


@pytest.mark.parametrize("sandbox", ["", 'sandbox="allow-scripts"'])
def test_every_slide_shows_on_another_site_with_no_cookie(page, course, private, embed, sandbox):  # noqa: F811
    viewer = course(f'<iframe src="{embed.geturl()}#slide=program" width="900" height="500" {sandbox}></iframe>')
    expect(viewer.locator("#slide")).to_contain_text("T.float32(7)", timeout=20_000)
    seen, forward = [], viewer.get_by_role("button", name="Next")
    while True:
        expect(viewer.locator("#slide")).to_have_attribute("aria-busy", "false")
        expect(viewer.locator("#slide [role=alert], #slide a[download]")).to_have_count(0)
        seen.append(viewer.locator("#slide").text_content())
        if forward.get_attribute("aria-disabled") == "true":
            break
        forward.click()
    assert all(any(words in text for text in seen) for words in ("SplitHostDevice", "__kernel", "Matches"))
    assert page.context.cookies() == [] and parse_qs(embed.query)["key"][0] not in private.log


def test_the_key_opens_that_links_embed_and_nothing_else(private, embed, job, links, playground, monkeypatch):
    api, own = Api(private.url), embed.path.split("/")[2]
    other = api.post_json({"job": job, "view": {"tab": "llvm"}}, BEARER, "/api/v1/links").json["id"]
    assert api.get(f"/api/v1/links/{own}", BEARER).json["embed"] == embed.geturl()

    monkeypatch.setenv("LOWERLAB_TOKEN", TOKEN)
    web = create_app(playground.redis_url, LinkStore(str(links))).test_client()
    routes, admitted = web.application.url_map.bind("localhost"), set()
    for rule in routes.map.iter_rules():
        for name in (own, other, job):
            values = dict.fromkeys(rule.arguments, 1) | {"language": "llvm", "job_id": name, "link_id": name}
            path = routes.build(rule.endpoint, {argument: values[argument] for argument in rule.arguments})
            for method in rule.methods:
                if web.open(path, method=method, query_string=embed.query).status_code != 401:
                    admitted.add((rule.endpoint, name))
    assert {each for each in admitted if each[0] not in ("static", "playground.health")} == {
        (endpoint, own) for endpoint in (FRAMED, *VIEWER_PARTS)
    }

    key = parse_qs(embed.query)["key"][0]
    assert [web.get(embed.path, query_string={"key": wrong}).status_code for wrong in ("", "é", key[:-1])] == [401] * 3
    assert web.get("/api/v1/devices", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    monkeypatch.setenv("LOWERLAB_TOKEN", f"new-{TOKEN}")
    renewed = create_app(playground.redis_url, LinkStore(str(links))).test_client()
    assert renewed.get(embed.path, query_string=embed.query).status_code == 401


@pytest.mark.parametrize("proxies", ["0", "1"])
@pytest.mark.parametrize(
    ("peer", "headers", "protocol", "status"),
    [
        ("127.0.0.1", {}, "HTTP/1.1", 200),
        ("::1", {"Host": "[::1]:8000"}, "HTTP/1.1", 200),
        ("::ffff:127.0.0.1", {}, "HTTP/1.1", 200),
        ("192.0.2.1", {}, "HTTP/1.1", 403),
        ("192.0.2.1", {"X-Forwarded-For": "127.0.0.1"}, "HTTP/1.1", 403),
        ("127.0.0.1", {"X-Forwarded-For": "192.0.2.1"}, "HTTP/1.1", 403),
        ("127.0.0.1", {"X-Forwarded-For": "127.0.0.1"}, "HTTP/1.1", 403),
        ("127.0.0.1", {"Forwarded": "for=192.0.2.1"}, "HTTP/1.1", 403),
        ("127.0.0.1", {"X-Real-IP": "192.0.2.1"}, "HTTP/1.1", 403),
        ("127.0.0.1", {"Host": "lab.test"}, "HTTP/1.1", 403),
        ("127.0.0.1", {}, "HTTP/1.0", 403),
    ],
)
def test_metrics_are_for_loopback_and_for_the_token(tmp_path, monkeypatch, proxies, peer, headers, protocol, status):
    def ask(**more):
        web = create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path)), ["lab.test"]).test_client()
        sender = {"REMOTE_ADDR": peer, "SERVER_PROTOCOL": protocol}
        return web.get("/metrics", headers=headers | more, environ_overrides=sender).status_code

    monkeypatch.setenv("LOWERLAB_PROXIES", proxies)
    assert ask(**BEARER) == status
    monkeypatch.setenv("LOWERLAB_TOKEN", TOKEN)
    assert (ask(), ask(**BEARER)) == (401, 200)
