"""Who a client is, what it may ask in a minute, and how large its requests may be."""

import contextlib
import io
import logging
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis
from werkzeug.exceptions import ServiceUnavailable, TooManyRequests

from tests.support.deployment import configured, secure_redis
from tests.support.processes import Server, lowerlab, wait_for
from tests.support.redis_server import running_redis
from tests.web.support import Api, Playground
from web.app import create_app
from web.link_store.store import LinkStore
from web.server import rates
from web.server.clients import client_at
from web.server.sizes import UploadCapacity

FILL = """
@T.prim_func
def main(A: T.Buffer((8,), "float32")):
    for i in range(8):
        A[i] = T.float32(1)
"""
JOB = {"source": FILL, "options": {"target": "llvm"}}
ANN, BEN = ({"REMOTE_ADDR": address} for address in ("192.0.2.1", "192.0.2.2"))


@pytest.fixture
def redis_url():
    with running_redis() as url:
        yield url


@pytest.fixture
def web(tmp_path, monkeypatch):
    """Makes what one web process holds. Nothing but Redis is shared between two of them."""

    def make(redis_url=f"unix://{tmp_path}/absent", **settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"LOWERLAB_{name.upper()}", str(value))
        return create_app(redis_url, LinkStore(str(tmp_path / "links"))).test_client()

    return make


def statuses(client, path, count, **options):
    return [client.get(path, **options).status_code for _ in range(count)]


def assert_names(answer, status, *words):
    assert answer.status_code == status
    assert all(word in answer.json["error"] for word in words), answer.json


@pytest.mark.parametrize(
    ("address", "client"),
    [
        ("192.0.2.1:4711", "192.0.2.1"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        ("2001:db8:0:7:1:2:3:4", "2001:db8:0:7::/64"),
        ("[2001:db8:0:7::9]:4711", "2001:db8:0:7::/64"),
        ("<b>", "unknown"),
    ],
)
def test_a_client_is_an_address_or_an_ipv6_network(address, client):
    assert client_at(address) == client


@pytest.mark.parametrize(("proxies", "client"), [(0, "127.0.0.1"), (1, "192.0.2.3"), (2, "192.0.2.2")])
def test_only_trusted_proxies_name_the_client(web, caplog, proxies, client):
    with caplog.at_level(logging.INFO, "web"):
        web(proxies=proxies).get("/api/v2", headers={"X-Forwarded-For": "192.0.2.1, 192.0.2.2, 192.0.2.3"})
    assert [record.client for record in caplog.records] == [client]


def test_a_link_made_behind_a_proxy_is_https_and_its_id_is_never_logged(web, api, playground, caplog):
    job = api.finish(api.post_json(JOB))[0].rpartition("/")[2]
    for proxies, scheme in [(0, "http"), (1, "https")]:
        client = web(playground.redis_url, proxies=proxies)
        link = client.post("/api/v1/links", json={"job": job}, headers={"X-Forwarded-Proto": "https"}).json
        assert link["url"] == f"{scheme}://localhost/s/{link['id']}"
    with caplog.at_level(logging.INFO, "web"):
        again = client.post("/api/v1/jobs", json=JOB).json["id"]
        for path in (f"/api/v1/jobs/{again}", "/healthz", "/static/logo.svg", f"/jobs/{link['id']}/graph"):
            assert client.get(path).status_code == 200
    submitted, graph = caplog.records[-2:]
    assert (submitted.method, submitted.route, submitted.status, submitted.job) == ("POST", "/api/v1/jobs", 202, again)
    assert graph.route == "/jobs/<job_id>/graph" and graph.ms > 0 and link["id"] not in str(vars(graph))


def test_web_processes_share_an_allowance_and_spare_other_addresses(web, redis_url):
    first, second = web(redis_url, requests_per_minute=6), web(redis_url)
    assert statuses(first, "/api/v1/devices", 4, environ_base=ANN) == [200] * 4
    assert statuses(second, "/api/v1/devices", 4, environ_base=ANN) == [200, 200, 429, 429]
    refusal = first.get("/api/v1/devices", environ_base=ANN)
    assert_names(refusal, 429, "6 requests a minute", "LOWERLAB_REQUESTS_PER_MINUTE")
    assert 1 <= int(refusal.headers["Retry-After"]) <= 61
    assert first.get("/api/v1/devices", environ_base=BEN).status_code == 200
    assert first.get("/static/logo.svg", environ_base=ANN).status_code == 200
    assert first.get("/healthz", environ_base=ANN).json["reason"].startswith("No worker is alive")


def test_an_allowance_is_shared_over_tls_with_a_password(web, tmp_path):
    with secure_redis(configured(tmp_path)) as redis:
        first, second = web(redis.url, requests_per_minute=3), web(redis.url)
        assert statuses(first, "/api/v2", 2) + statuses(second, "/api/v2", 2) == [404, 404, 404, 429]


def test_polls_are_counted_in_batches(web, redis_url):
    statuses(web(redis_url), "/api/v2", 250)
    redis = Redis.from_url(redis_url)
    (key,) = redis.keys("lowerlab:rate:*")
    assert redis.get(key) == b"200" and 0 < redis.ttl(key) <= 60


def test_without_redis_a_process_counts_by_itself(web):
    client = web(requests_per_minute=2)
    assert statuses(client, "/lessons", 3) == [200, 200, 429]
    assert "Redis" in client.get("/healthz").json["reason"]


def test_a_redis_that_hangs_is_left_alone(web, redis_url):
    client = web(redis_url, requests_per_minute=3)
    server = psutil.Process(Redis.from_url(redis_url).info()["process_id"])
    server.send_signal(signal.SIGSTOP)
    try:
        assert statuses(client, "/api/v2", 4) == [404, 404, 404, 429]
    finally:
        server.send_signal(signal.SIGCONT)


def test_costly_requests_have_allowances_of_their_own(web, redis_url):
    client = web(redis_url, jobs_per_minute=4, links_per_minute=1, upload_mb_per_minute=1)
    assert set(rates.SUBMITTING | rates.SHARING | rates.RENDERING | rates.EXEMPT) <= set(
        client.application.view_functions
    )

    def upload():
        return client.post("/api/v1/jobs", data={"file": (io.BytesIO(bytes(2**20)), "model")})

    assert_names(upload(), 503, "No worker")
    assert_names(upload(), 429, "1 MB of uploads a minute", "LOWERLAB_UPLOAD_MB_PER_MINUTE")
    assert [client.post("/api/v1/jobs", json=JOB).status_code for _ in range(2)] == [503, 503]
    assert_names(client.post("/api/v1/jobs", json=JOB), 429, "4 jobs a minute", "LOWERLAB_JOBS_PER_MINUTE")
    assert client.post("/api/v1/links", json={"job": "none"}).status_code == 404
    assert_names(client.post("/api/v1/links", json={}), 429, "1 new links a minute", "LOWERLAB_LINKS_PER_MINUTE")
    assert client.get("/api/v1/devices").status_code == 200


def test_offline_files_are_charged_for_the_time_that_they_take(web, api, playground):
    path, _ = api.finish(api.post_json(JOB))
    client = web(playground.redis_url, render_seconds_per_minute=1)
    answers = (client.get(f"{path}/offline.html", environ_base=ANN) for _ in range(500))
    refusal = next(answer for answer in answers if answer.status_code != 200)
    assert_names(refusal, 429, "1 seconds of work", "LOWERLAB_RENDER_SECONDS_PER_MINUTE")
    assert client.get(path, environ_base=ANN).status_code == 200
    assert client.get(f"{path}/offline.html", environ_base=BEN).status_code == 200


def test_a_program_or_a_model_over_its_limit_is_told_which(web):
    client = web(source_kb=2, model_mb=1)
    for body in ({"json": {"source": "é" * 1025}}, {"data": {"source": "#" * 2049}}):
        assert_names(client.post("/api/v1/jobs", **body), 413, "3 KB", "limit of 2 KB", "LOWERLAB_SOURCE_KB")
    model = {"file": (io.BytesIO(bytes(2**20 + 1)), "model")}
    assert_names(client.post("/api/v1/jobs", data=model), 413, "2 MB", "limit of 1 MB", "LOWERLAB_MODEL_MB")
    with_weights = [{"source": "#" * 2049, "constants": "0" * 64}, {"source": f'"P6G0lvBAXt{"A" * 2049}"'}]
    for passing in ({"source": "#" * 2048}, *with_weights):
        assert_names(client.post("/api/v1/jobs", json=passing), 503, "Redis")


@pytest.mark.parametrize(
    ("content_type", "megabytes", "setting"),
    [("application/json", 40, "LOWERLAB_SOURCE_KB"), ("multipart/form-data; boundary=x", 161, "LOWERLAB_MODEL_MB")],
)
def test_a_stated_length_is_refused_before_any_body_is_sent(api, content_type, megabytes, setting):
    headers = {"Content-Type": content_type, "Content-Length": str(megabytes << 20)}
    answer = api.request("POST", "/api/v1/jobs", headers=headers)
    assert answer.status == 413 and setting in answer.json["error"]


def test_there_is_room_for_two_of_the_largest_uploads_from_different_addresses():
    room = UploadCapacity(100)
    room.enter("ann", 60)
    with pytest.raises(TooManyRequests):
        room.enter("ann", 60)
    room.enter("ben", 100)
    with pytest.raises(ServiceUnavailable):
        room.enter("cat", 60)
    room.leave("ann", 60)
    room.enter("cat", 60)


def test_the_page_checks_sizes_before_it_uploads(lab, tmp_path):
    posts = []
    lab.page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    with (model := tmp_path / "big.onnx").open("wb") as file:
        file.truncate(129 * 2**20)
    lab.page.locator("#file").set_input_files(model)
    expect(lab.page.locator("#notice")).to_contain_text("big.onnx is 129 MB, over the model size limit of 128 MB")
    refusal = lab.page.evaluate(
        "async () => (await import('/static/js/refusals.js')).oversize({source: 'é'.repeat(2 ** 19 + 1)})"
    )
    assert "1,025 KB, over the source size limit of 1,024 KB" in refusal and posts == []


def test_metrics_add_up_over_web_processes(web, redis_url):
    first, second = web(redis_url), web(redis_url)
    for number, client in enumerate([first, second, second]):
        client.open(f"/nowhere/{number}", method=f"ODD{number}")

    def samples():
        families = text_string_to_metric_families(first.get("/metrics").text)
        return {(each.name, *sorted(each.labels.values())): each.value for f in families for each in f.samples}

    wait_for(lambda: samples().get(("lowerlab_requests_total", "404", "other", "unknown")) == 3)
    found = samples()
    assert found["lowerlab_request_seconds_count", "unknown"] == 3
    assert found["lowerlab_request_seconds_bucket", "+Inf", "unknown"] == 3
    assert (found["lowerlab_redis_up",], found["lowerlab_healthy",]) == (1, 0)
    assert found["lowerlab_jobs_waiting", "lowerlab.compile"] == 0


def test_metrics_say_that_redis_is_down(web):
    assert "lowerlab_redis_up 0.0" in web().get("/metrics").text


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """The tests stand where its proxy would, and so can speak for any address."""
    settings = {"PROXIES": 1, "CLIENT_JOBS": 30, "WEB_PROCESSES": 1, "MODEL_MB": 1}
    environment = {f"LOWERLAB_{name}": str(value) for name, value in settings.items()}
    with Server(tmp_path_factory.mktemp("door"), "serve", "--bind", "127.0.0.1:0", environment=environment) as server:
        yield server


def test_a_flood_from_one_address_does_not_starve_another(proxied):
    api = Api(proxied.url)

    def submit(seed, address):
        return api.post_json({"source": FILL, "options": {"seed": seed}}, {"X-Forwarded-For": address})

    with ThreadPoolExecutor(8) as pool:
        flood = list(pool.map(lambda seed: submit(seed, "192.0.2.1"), range(120)))
    refused = [answer for answer in flood if answer.status != 202]
    assert refused and {answer.status for answer in refused} == {429}
    assert "LOWERLAB_CLIENT_JOBS" in refused[0].json["error"] and refused[0].headers["Retry-After"]

    _, report = api.finish(submit(1000, "192.0.2.2"))
    assert report["check"]["verdict"] == "matches"
    paths = [f"/api/v1/jobs/{answer.json['id']}" for answer in flood if answer.status == 202]
    assert sum(api.get(path).json["state"] != "done" for path in paths) >= 10
    for path in paths:
        api.request("DELETE", path)


def test_a_minute_of_a_class_of_200_is_admitted(web, playground, api):
    """Each viewer takes six steps: a job, two seconds of the fastest polls and five fragments. Then all share."""
    job = api.finish(api.post_json(JOB))[0].rpartition("/")[2]
    client = web(playground.redis_url)
    step = [("POST", "/jobs"), *[("GET", f"/jobs/{job}")] * 33, *[("GET", f"/jobs/{job}/graph")] * 5]
    for method, path in [*step * 6, ("POST", f"/jobs/{job}/share")]:
        with client.application.test_request_context(path, method=method, environ_base={"REMOTE_ADDR": "192.0.2.9"}):
            for _ in range(200):
                assert client.application.preprocess_request() is None


def test_uploads_under_way_leave_room_for_others_and_give_it_back(proxied):
    api, head = Api(proxied.url), "POST /api/v1/jobs HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-For: 192.0.2.5\r\n"
    head += f"Content-Type: multipart/form-data; boundary=x\r\nContent-Length: {33 << 20}\r\n\r\n--x\r\n"

    def status(address):
        return api.post_json({"source": FILL + "#" * 2**16}, {"X-Forwarded-For": address}).status

    def stall():
        stalled.enter_context(socket.create_connection(("127.0.0.1", urlsplit(proxied.url).port))).sendall(
            head.encode()
        )

    with contextlib.ExitStack() as stalled:
        wait_for(lambda: stall() or status("192.0.2.5") == 429, seconds=10)
        assert status("192.0.2.6") == 202
    wait_for(lambda: status("192.0.2.5") == 202)


def test_the_command_hears_why_its_upload_was_cut_off(proxied, tmp_path):
    (tmp_path / "big.onnx").write_bytes(b"\x08\x08" + bytes(60 << 20))
    done = lowerlab("run", tmp_path / "big.onnx", "--server", proxied.url)
    assert done.returncode == 1 and "model size limit of 1 MB" in done.stderr


def test_a_page_that_is_refused_says_why_and_catches_up(browser, tmp_path):
    expect.set_options(timeout=90_000)
    environment = {"LOWERLAB_REQUESTS_PER_MINUTE": "199", "LOWERLAB_WEB_PROCESSES": "1"}
    with Server(tmp_path, "serve", "--bind", "127.0.0.1:0", environment=environment) as server:
        lab, api = Playground(browser.new_page()), Api(server.url)
        lab.page.goto(server.url)
        lab.wait_until_done()
        lab.open_tab("Outputs")
        slow = FILL.replace("range(8)", "range(30000)").replace("A[i] = T.float32(1)", "A[0] = A[0] * 0.5 + A[1]")
        lab.type_over(lab.program, slow)
        lab.run(wait=False)
        expect(lab.page.locator("#job")).not_to_have_attribute("data-compiling", "")
        assert any(api.get("/api/v2").status == 429 for _ in range(200))
        panel = lab.open_tab("LLVM IR")
        expect(lab.page.locator("#notice")).to_contain_text("over the rate limit of 199 requests a minute")
        expect(lab.status).to_contain_text("Matches the reference")
        expect(panel.locator(".function").first).to_be_visible()
        expect(lab.page.locator("#notice")).to_be_hidden()
        expect(lab.program).to_contain_text("range(30000)")
        lab.page.close()
