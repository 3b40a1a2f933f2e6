"""A worker on another machine: a password, TLS, the same version, and confinement."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from kombu.exceptions import OperationalError

from lowerlab.notices import MissingService
from lowerlab.stack.address import Address
from lowerlab.stack.admission import exposure
from lowerlab.stack.shared_redis import shared_redis
from tasks.client import Jobs
from tasks.queues import celery_app
from tasks.settings import Settings, SettingsError
from tasks.store import RedisStore
from tasks.store.registry import Worker
from tests.support.deployment import configured, secure_redis
from tests.support.jobs import finished, submission
from tests.support.processes import Server, lowerlab, wait_for
from tests.support.redis_server import running_redis

WITHOUT_LANDLOCK = [sys.executable, "-P", str(Path(__file__).parents[1] / "support" / "without_landlock.py")]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has Landlock to take away.")


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with secure_redis(configured(tmp_path_factory.mktemp("server"))) as redis:
        yield redis


def test_a_worker_joins_over_tls_logs_its_jobs_and_leaves_when_the_server_is_upgraded(redis, tmp_path):
    environment = {"LOWERLAB_REDIS_URL": redis.url, "LOWERLAB_LOG": "json", "LOWERLAB_COMPILE_WORKERS": "1"}
    jobs, registry = Jobs(redis.plain_url), RedisStore(redis.plain_url, Settings()).registry
    with Server(tmp_path, "worker", environment=environment) as worker:
        job = jobs.submit(submission())
        assert finished(jobs, job).check.verdict == "matches"
        registry.advertise(Worker(name="1@server", compiler_digest="0123456789", machines=[]))
        assert worker.process.wait(60) == 3
    registry.withdraw("1@server")
    assert jobs.devices() == []
    records = [json.loads(line) for line in worker.log.splitlines()]
    assert [record["message"] for record in records if record.get("job") == job][:2] == ["job started"] * 2
    assert records[-1]["level"] == "error" and "another version" in records[-1]["message"]
    assert "the compile worker on server (01234567)" in records[-1]["message"]
    assert redis.password not in worker.log


def test_a_wrong_password_stops_even_the_web_server(redis):
    done = lowerlab("web", "--bind", "0", environment={"LOWERLAB_REDIS_URL": redis.url.replace("//:", "//:wrong")})
    assert done.returncode == 3 and "refused the password" in done.stderr
    assert redis.password not in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (":{password}@", "", "refused the password"),
        ("?{query}", "", "not trusted .* add.* .ssl_ca_certs=FILE"),
        ("127.0.0.1", "localhost", "not trusted .Hostname mismatch"),
        ("redis-ca.crt", "absent.crt", "ssl_ca_certs .* not a file"),
        ("redis-ca.crt", "web.env", "holds no certificate"),
        ("rediss:", "redis:", "would not use TLS"),
        ("/0?", "/99?", "database number"),
        ("/0?", "/0?colour=red&", "malformed"),
        ("{password}", "{password}/x", "percent-encode"),
        ("{password}", "{password}#x", "percent-encode"),
    ],
)
def test_a_wrong_url_is_explained_and_never_shown(redis, monkeypatch, old, new, words):
    parts = {"password": redis.password, "query": redis.url.partition("?")[2]}
    monkeypatch.setenv("LOWERLAB_REDIS_URL", redis.url.replace(old.format(**parts), new.format(**parts)))
    with pytest.raises((MissingService, SettingsError), match=words) as refusal:
        shared_redis(Settings())
    assert redis.password not in str(refusal.value)


def test_a_tls_port_taken_for_a_plain_one(redis, monkeypatch):
    monkeypatch.setenv("LOWERLAB_REDIS_URL", redis.url.partition("?")[0].replace("rediss:", "redis:"))
    assert "a port with TLS needs rediss://" in shared_redis(Settings())[1]


def test_celery_checks_the_authority_and_the_name_too(redis):
    for url in (redis.url.partition("?")[0], redis.url.replace("127.0.0.1", "localhost")):
        with celery_app(url).connection_for_read() as connection, pytest.raises(OperationalError, match="VERIFY"):
            connection.ensure_connection(max_retries=0)


@on_linux
@pytest.mark.parametrize(
    ("flags", "variable", "words"),
    [
        ([], "", "lacks Landlock"),
        (["--allow-unconfined"], "", "already in use"),
        ([], "1", "already in use"),
    ],
)
def test_an_unconfined_server_refuses_the_network_before_it_binds(monkeypatch, flags, variable, words):
    monkeypatch.setenv("LOWERLAB_ALLOW_UNCONFINED", variable)
    with socket.create_server(("127.0.0.1", 0)) as taken:  # so that the bind cannot succeed, whatever is decided
        command = [*WITHOUT_LANDLOCK, "serve", "--bind", f"0.0.0.0:{taken.getsockname()[1]}", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 3 and words in done.stderr
    assert ("--allow-unconfined" in done.stderr) == (words == "lacks Landlock")


def test_what_counts_as_open_to_other_machines(monkeypatch):
    assert not any(exposure(Address(host, 1)) for host in ("127.0.0.1", "localhost", "::1"))
    assert all(exposure(Address(host, 1)) for host in ("0.0.0.0", "::", "0", "192.0.2.1"))
    monkeypatch.setenv("LOWERLAB_PROXIES", "1")
    assert "LOWERLAB_PROXIES" in exposure(Address("127.0.0.1", 1))


@on_linux
def test_an_unconfined_worker_serves_its_own_machine_and_no_other(tmp_path):
    def unconfined(name, *flags):
        arguments = ["worker", "--only", "compile", *flags]
        return Server(tmp_path / name, *arguments, environment={"LOWERLAB_REDIS_URL": url}, command=WITHOUT_LANDLOCK)

    with running_redis() as url, unconfined("careful") as careful, unconfined("bold", "--allow-unconfined") as bold:
        assert "lacks Landlock" in careful.log and "lacks Landlock" in bold.log
        behind_a_proxy = {"LOWERLAB_REDIS_URL": url, "LOWERLAB_PROXIES": "1"}
        with Server(tmp_path / "web", "web", "--bind", "0", environment=behind_a_proxy):
            wait_for(careful.process.poll)
            assert "open to other machines" in careful.log and "--allow-unconfined" in careful.log
            with pytest.raises(AssertionError, match="open to other machines"), unconfined("late"):
                pass
            assert bold.process.poll() is None
