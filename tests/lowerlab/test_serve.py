"""Starting and stopping the service."""

import contextlib
import json
import os
import signal
import socket
import urllib.error
import urllib.request
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from lowerlab.stack.address import Address, allowed_hosts
from lowerlab.stack.services import machines_by_worker
from tasks.client import Jobs
from tests.support.jobs import ENDLESS, finished, submission
from tests.support.machines import CPU, GPU, HOST, device
from tests.support.processes import Server, is_gone, lowerlab, wait_for


def status_of(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.fixture
def serve_without_opencl(tmp_path):
    environment = {"OCL_ICD_VENDORS": str(tmp_path), "LOWERLAB_NO_INSTALL": "1"}
    with Server(tmp_path, "serve", "--bind", "127.0.0.1:0", environment=environment) as server:
        yield server


def stop_in_mid_job(server, stop_signal):
    """Gives the processes that it had, and their working folders."""
    jobs = Jobs(server.redis_url)
    job = jobs.submit(submission(ENDLESS, target="llvm"))
    wait_for(lambda: jobs.view(job).report)
    family = psutil.Process(server.process.pid).children(recursive=True)
    folders = {process.cwd() for process in family if "lowerlab-" in os.path.basename(process.cwd())}
    assert len(folders) > 1
    server.process.send_signal(stop_signal)
    server.process.wait(60)
    return family, folders


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_one_signal_leaves_nothing_behind(serve_without_opencl, stop_signal):
    server = serve_without_opencl
    assert status_of(f"{server.url}/healthz") == 200
    family, folders = stop_in_mid_job(server, stop_signal)
    assert server.process.returncode == 0 and "Traceback" not in server.log
    assert all(map(is_gone, family))
    assert not any(map(os.path.exists, folders))


def test_even_sigkill_leaves_no_process_behind(serve_without_opencl):
    server = serve_without_opencl
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as unfinished_request:
        unfinished_request.sendall(b"GET / HT")
        family, _ = stop_in_mid_job(server, signal.SIGKILL)
        wait_for(lambda: all(map(is_gone, family)), seconds=15)


def test_llvm_jobs_run_without_opencl_and_after_redis_is_killed(serve_without_opencl):
    server = serve_without_opencl
    jobs = Jobs(server.redis_url)
    assert jobs.devices() == [] and "no OpenCL driver works here" in server.log
    assert finished(jobs, jobs.submit(submission(target="llvm"))).check.verdict == "matches"

    (redis,) = [process for process in psutil.Process(server.process.pid).children() if "redis" in process.name()]
    redis.kill()
    wait_for(lambda: "starting it again" in server.log and jobs.healthy())
    report = finished(jobs, jobs.submit(submission(target="llvm")))
    assert (report.check.verdict, report.cached) == ("matches", False)


def test_a_taken_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = lowerlab("serve", "--bind", f"127.0.0.1:{port}")
    assert done.returncode == 3
    assert f"port {port} on 127.0.0.1 is already in use" in done.stderr and "--bind" in done.stderr


def test_web_alone_uses_the_shared_redis_and_the_allowed_hosts(playground, tmp_path):
    environment = {"LOWERLAB_REDIS_URL": playground.redis_url, "LOWERLAB_ALLOWED_HOSTS": "a.test, lab.test"}
    with Server(tmp_path, "web", "--bind", "0", environment=environment) as web:
        assert web.url.startswith("http://127.0.0.1:")
        assert [status_of(f"{web.url}/healthz", Host=host) for host in ("lab.test", "other.test")] == [200, 403]


def test_several_web_processes_keep_200_connections_and_one_log(playground, tmp_path):
    environment = {"LOWERLAB_REDIS_URL": playground.redis_url, "LOWERLAB_WEB_PROCESSES": "3", "LOWERLAB_LOG": "json"}
    with Server(tmp_path, "web", "--bind", "0", environment=environment) as web, contextlib.ExitStack() as stack:
        (master,) = psutil.Process(web.process.pid).children()
        wait_for(lambda: len(master.children()) == 3)
        address = urlsplit(web.url).netloc
        visitors = [stack.enter_context(contextlib.closing(HTTPConnection(address, timeout=60))) for _ in range(200)]
        for visitor in visitors * 2:
            visitor.request("GET", "/devices")
            response = visitor.getresponse()
            assert b"waiting" in response.read() and not response.will_close
        master.children()[0].kill()
        wait_for(lambda: "gunicorn.error" in web.log)
    assert all(json.loads(line)["message"] for line in web.log.splitlines())


def test_a_plain_serve_is_quiet(playground):
    assert status_of(playground.url) == 200
    assert " info " not in playground.log


@pytest.mark.parametrize(
    ("command", "environment", "status", "words"),
    [
        ("web", {"LOWERLAB_REDIS_URL": ""}, 2, "LOWERLAB_REDIS_URL is not set"),
        ("worker", {"LOWERLAB_REDIS_URL": "amqp://127.0.0.1"}, 2, "must start with redis://"),
        ("worker", {"LOWERLAB_REDIS_URL": "unix://:secret@{folder}/absent"}, 3, "does not answer"),
        ("serve", {"LOWERLAB_MEMORY_MB": "lots"}, 2, "LOWERLAB_MEMORY_MB is 'lots'"),
    ],
)
def test_settings_are_checked_at_start(tmp_path, command, environment, status, words):
    done = lowerlab(command, environment={name: value.format(folder=tmp_path) for name, value in environment.items()})
    assert done.returncode == status
    assert words in done.stderr and "secret" not in done.stderr


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("8000", "http://127.0.0.1:8000"),
        (":80", "http://127.0.0.1:80"),
        ("[::1]:1", "http://[::1]:1"),
        ("0.0.0.0:9", "http://127.0.0.1:9"),
        ("lab.test:9", "http://lab.test:9"),
    ],
)
def test_addresses(text, url):
    assert Address.parse(text).url == url


@pytest.mark.parametrize("text", ["", "localhost", "a:b", "a:65536", "http://a:1"])
def test_what_is_not_an_address(text):
    with pytest.raises(ValueError, match="HOST:PORT"):
        Address.parse(text)


def test_only_a_server_bound_everywhere_answers_to_the_machines_names(monkeypatch):
    monkeypatch.delenv("LOWERLAB_ALLOWED_HOSTS", raising=False)
    assert allowed_hosts(Address("lab.test", 1)) == ["lab.test"]
    assert {socket.gethostname(), "127.0.0.1"} <= set(allowed_hosts(Address("0.0.0.0", 1)))


def test_what_runs_on_the_processor_shares_a_worker():
    def shares(devices, with_host):
        return [[machine.device for machine in each] for each in machines_by_worker(HOST, devices, with_host=with_host)]

    other = device("Same Processor", "cpu")
    assert shares([CPU, GPU, other], True) == [[GPU], [CPU, other, None]]
    assert shares([], True) == [[None]]
    assert shares([GPU], False) == [[GPU]]
