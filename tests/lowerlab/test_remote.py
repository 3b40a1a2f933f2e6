"""The command's side of a remote job, when the server is busy or restarts."""

import contextlib
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

from compiler.job.options import Options
from compiler.job.submission import Submission
from lowerlab.api import submission_of
from lowerlab.notices import MissingService
from lowerlab.remote import Refused, do_remote_job, download_repro
from lowerlab.toolchain import redis_server
from tasks.steps import Observer
from tests.support.dense_model import X, dense
from tests.support.processes import Server, lowerlab, wait_for

SLOW = b"""\
@T.prim_func
def main(A: T.Buffer((1,), "int32"), B: T.Buffer((2,), "int32")):
    while B[1] < 20000:
        B[0] = (B[0] * 3 + A[0]) % 1024
        B[1] = B[1] + 1
"""


class Steps(Observer):
    def __init__(self):
        self.seen = []

    def step(self, phrase):
        self.seen.append(phrase)


@contextlib.contextmanager
def answering(*responses):
    """A server that gives these answers in turn. Yields its URL and the headers that it was sent."""
    waiting, heard = list(responses), []

    @Request.application
    def application(request):
        heard.append(dict(request.headers))
        return waiting.pop(0)

    with make_server("127.0.0.1", 0, application) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.port}", heard
        finally:
            server.shutdown()


def test_a_program_with_no_name_is_sent_as_a_file(playground):
    """As text it would be over the limit for a form's field, and a model would not survive decoding."""
    model = dense()
    model.doc_string = " " * 2**25
    submission = submission_of(model.SerializeToString(), X, {"target": "llvm"})
    assert not submission.name
    assert do_remote_job(playground.url, submission, Observer(), with_outputs=False).report.check.verdict == "matches"


def test_the_token_does_not_follow_a_redirect(monkeypatch):
    monkeypatch.setenv("LOWERLAB_TOKEN", "a-token-for-this-test")
    with (
        answering(Response(b"repro")) as (elsewhere, overheard),
        answering(Response(status=302, headers={"Location": elsewhere})) as (url, heard),
    ):
        assert download_repro(url, "id", [url]) == b"repro"
    assert heard[0]["Authorization"] == "Bearer a-token-for-this-test" and "Authorization" not in overheard[0]


def test_the_token_does_not_follow_a_redirect_within_its_server_either(monkeypatch):
    monkeypatch.setenv("LOWERLAB_TOKEN", "a-token-for-this-test")
    with answering(Response(status=307, headers={"Location": "/another-app"}), Response(b"repro")) as (url, heard):
        assert download_repro(url, "id", [url]) == b"repro"
    assert ["Authorization" in headers for headers in heard] == [True, False]


def test_http_proxy_is_obeyed_and_all_proxy_is_not(monkeypatch):
    with answering(Response(b"direct")) as (url, _), answering(Response(b"proxied")) as (proxy, _):
        for name, value in {"all_proxy": proxy.replace("http", "socks5"), "http_proxy": "", "no_proxy": ""}.items():
            monkeypatch.setenv(name, value)
        assert download_repro(url, "id") == b"direct"
        monkeypatch.setenv("http_proxy", proxy.removeprefix("http://"))
        assert download_repro(url, "id") == b"proxied"


@pytest.mark.parametrize(
    ("option", "variable", "is_sent"),
    [
        (None, "", False),
        ("{other}", "", False),
        (None, "{other}", False),
        (None, "{url}0", False),
        ("{url}/", "", True),
        (None, "{url}", True),
        ("{other}", "{url}", True),
    ],
)
def test_the_token_goes_only_to_a_server_that_the_user_named(option, variable, is_sent):
    with answering(Response('{"error": "Private."}', 401)) as (url, heard), answering() as (other, _):
        urls = {"url": url, "other": other}
        environment = {"LOWERLAB_TOKEN": "a-token-for-this-test", "LOWERLAB_SERVER": variable.format(**urls)}
        named = ["--server", option.format(**urls)] if option else []
        done = lowerlab("run", f"{url}/s/aaaaaaaaaaaaaaaa", *named, environment=environment)
    assert ("Authorization" in heard[0]) == is_sent
    assert done.returncode == 2 and ("LOWERLAB_SERVER" in done.stderr) != is_sent


def test_the_variable_is_the_default_server():
    with answering(Response('{"error": "Not today."}', 400)) as (url, heard):
        done = lowerlab("run", "-", input=SLOW.decode(), environment={"LOWERLAB_SERVER": url})
    assert len(heard) == 1 and "Not today." in done.stderr


def test_a_server_that_hangs_up_on_an_upload_is_still_heard():
    def refuse():
        with listener.accept()[0] as connection:
            connection.recv(1)
            connection.sendall(b'HTTP/1.1 413 No\r\nContent-Length: 21\r\n\r\n{"error": "Too big."}')

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(Refused, match="Too big"):
            do_remote_job(url, Submission(bytes(64 << 20)), Steps(), with_outputs=False)


def test_retry_after_is_honoured_within_reason():
    busy = [Response('{"error": "Busy."}', 429, {"Retry-After": seconds}) for seconds in ("1", "3600")]
    steps = Steps()
    with answering(*busy) as (url, heard), pytest.raises(MissingService, match="Busy"):
        do_remote_job(url, Submission(SLOW), steps, with_outputs=False)
    assert len(heard) == 2 and steps.seen == ["The server is busy; asking again in 1 s"]


def test_a_job_shows_its_place_and_outlives_the_web_process_and_redis():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.ExitStack() as held:
        redis_url = f"unix://{folder}/redis.sock"
        environment = {"LOWERLAB_REDIS_URL": redis_url, "LOWERLAB_COMPILE_WORKERS": "1"}
        with socket.create_server(("127.0.0.1", 0)) as free:
            bind = f"127.0.0.1:{free.getsockname()[1]}"

        def start(*arguments):
            return held.enter_context(Server(Path(folder, arguments[0]), *arguments, environment=environment))

        def start_redis():
            command = [redis_server(), "--port", "0", "--unixsocket", f"{folder}/redis.sock", "--save", ""]
            process = held.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder))
            held.callback(process.kill)
            wait_for(Path(folder, "redis.sock").exists)
            return process

        def run(seed):
            steps, submission = Steps(), Submission(SLOW, Options(target="llvm", seed=seed))
            return pool.submit(do_remote_job, f"http://{bind}", submission, steps, with_outputs=True), steps.seen

        redis, _, web = start_redis(), start("worker"), start("web", "--bind", bind)
        pool = held.enter_context(ThreadPoolExecutor())
        first, seen = run(1)
        wait_for(lambda: "Computing the expected outputs" in seen)
        second, seen = run(2)
        wait_for(lambda: any(step.endswith("(next in line)") for step in seen))
        for process in [web.process, *psutil.Process(web.process.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: "unavailable" in seen[-1])
        start("web", "--bind", bind)
        assert [job.result().report.check.verdict for job in (first, second)] == ["matches"] * 2

        third, seen = run(3)
        wait_for(lambda: "Computing the expected outputs" in seen)
        redis.kill()
        wait_for(lambda: "unavailable" in seen[-1])
        start_redis()
        assert third.result().report.check.verdict == "matches" and third.result().outputs
        assert "The service forgot the job; sending it again" in seen
