"""Each part of the service is killed in the middle of a job, and the page is watched."""

import contextlib
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from lowerlab.toolchain import redis_server
from tasks.client import Jobs
from tasks.settings import Settings
from tasks.store import RedisStore
from tests.support.jobs import ENDLESS
from tests.support.processes import Server, is_gone, wait_for
from tests.web.support import PATIENCE_SECONDS, Playground

REFERENCE = "Computing the expected outputs"

# The reference takes over a second over this, in which the test can strike. It gives up on one long `while` loop, as
# it might on a busy machine, so there are many short ones.
SLOW = """\
@T.prim_func
def main(A: T.Buffer((1,), "int32"), B: T.Buffer((2,), "int32")):
    for i in range(300):
        while B[1] < 100 * i:
            B[0] = (B[0] * 3 + A[0]) % 1024
            B[1] = B[1] + 1
"""


class Site:
    """A Redis that keeps a journal, a web process and a worker, each started on its own."""

    def __init__(self, folder, held):
        self.folder, self.held = folder, held
        self.redis_url = f"unix://{folder}/redis.sock"
        self.environment = {
            "LOWERLAB_REDIS_URL": self.redis_url,
            "LOWERLAB_HEARTBEAT_SECONDS": "4",
            "LOWERLAB_COMPILE_WORKERS": "1",
            "LOWERLAB_WEB_PROCESSES": "1",
        }
        self.jobs, self.store = Jobs(self.redis_url), RedisStore(self.redis_url, Settings())
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start_redis()
        self.worker = self.start("worker")
        self.start_web()

    def start(self, *arguments):
        return self.held.enter_context(Server(self.folder / arguments[0], *arguments, environment=self.environment))

    def start_web(self):
        self.web = self.start("web", "--bind", f"127.0.0.1:{self.port}")

    def start_redis(self):
        options = ["--port", "0", "--unixsocket", f"{self.folder}/redis.sock", "--save", "", "--appendonly", "yes"]
        (data := self.folder / "redis").mkdir(exist_ok=True)
        self.redis = subprocess.Popen([redis_server(), *options], stdout=subprocess.DEVNULL, cwd=data)
        self.held.callback(self.redis.wait)
        self.held.callback(self.redis.kill)
        wait_for(self.store.is_reachable)

    def compile_worker(self):
        children = psutil.Process(self.worker.process.pid).children()
        return next(each for each in children if not is_gone(each) and '"machines":[]' in each.cmdline()[-1])

    def await_reference(self, job, attempt=0):
        def reached():
            event = self.store.jobs.last(job).event
            assert event.state != "done", self.jobs.view(job).report.diagnostics
            return event.step == REFERENCE and event.pending[0].attempt == attempt

        wait_for(reached)


@pytest.fixture(scope="module")
def site():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.ExitStack() as held:
        yield Site(Path(folder), held)


@pytest.fixture
def busy(site, browser, request):
    """The page, whose job is with the reference."""
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    wait_for(site.jobs.healthy)
    with browser.new_context() as context:
        lab = Playground(context.new_page())
        lab.page.goto(site.web.url)
        lab.wait_until_done()
        lab.type_over(lab.program, f"{getattr(request, 'param', SLOW)}# {request.node.name[:80]}")
        lab.retries_before = site.jobs.statistics().events.get("retried", 0)
        lab.run(wait=False)
        site.await_reference(lab.job_id)
        yield lab


def kill_children(worker):
    for process in worker.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "lowerlab-job-" in process.cwd():
                process.kill()


def expect_right_after_a_retry(lab, site):
    expect(lab.status).to_contain_text("Matches the reference")
    assert site.jobs.statistics().events["retried"] == lab.retries_before + 1


def test_a_killed_child_costs_one_retry(busy, site):
    kill_children(site.compile_worker())
    expect_right_after_a_retry(busy, site)


@pytest.mark.parametrize("busy", [ENDLESS], indirect=True, ids=["endless"])
def test_a_child_that_is_killed_twice_is_reported_with_the_passes_on_show(busy, site):
    kill_children(site.compile_worker())
    site.await_reference(busy.job_id, attempt=1)
    kill_children(site.compile_worker())
    expect(busy.page.locator("#diagnostics")).to_contain_text("The job's process was killed")
    expect(busy.page.locator('.pass[data-key="SplitHostDevice"]')).to_be_visible()


@pytest.mark.parametrize("busy", [ENDLESS], indirect=True, ids=["endless"])
def test_a_job_whose_worker_is_killed_is_tried_once_more_and_then_reported_lost(busy, site):
    for attempt in (0, 1):
        site.await_reference(busy.job_id, attempt)
        worker = site.compile_worker()
        family = worker.children(recursive=True)
        worker.kill()
    expect(busy.page.locator("#diagnostics")).to_contain_text("and so did the one that tried it again")
    expect(busy.status).to_contain_text("Failed")
    expect(busy.page.locator('.pass[data-key="SplitHostDevice"]')).to_be_visible()
    expect(busy.program).to_contain_text("def endless")
    wait_for(lambda: all(map(is_gone, family)))


def test_a_job_that_nobody_watches_outlives_its_worker(busy, site):
    job = busy.job_id
    busy.page.close()
    site.compile_worker().kill()
    wait_for(lambda: site.store.jobs.last(job).event.state == "done")
    assert site.jobs.view(job).report.check.verdict == "matches"
    assert site.jobs.statistics().events["retried"] == busy.retries_before + 1


def test_a_job_outlives_the_web_process(busy, site):
    job, family = busy.job_id, psutil.Process(site.web.process.pid).children(recursive=True)
    for process in [site.web.process, *family]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    expect(busy.page.locator("#notice")).to_contain_text("The server cannot be reached. Your text is safe")
    site.start_web()
    expect(busy.status).to_contain_text("Matches the reference")
    expect(busy.page.locator("#notice")).to_be_hidden()
    assert busy.job_id == job


@pytest.mark.parametrize("keeps_its_journal", [True, False])
def test_a_job_outlives_redis(busy, site, keeps_its_journal):
    job = busy.job_id
    site.redis.kill()
    site.redis.wait()
    expect(busy.page.locator("#notice")).to_contain_text("(Redis) cannot be reached")
    if not keeps_its_journal:
        (site.folder / "redis").rename(site.folder / "lost-redis")
    site.start_redis()
    expect(busy.status).to_contain_text("Matches the reference")
    assert (busy.job_id == job) == keeps_its_journal


def test_a_worker_that_could_not_acknowledge_its_step_still_takes_the_next(busy, site):
    def complaints():
        return site.worker.log.count("Couldn't ack")

    before = complaints()
    site.redis.kill()
    site.redis.wait()
    wait_for(lambda: complaints() > before)
    site.start_redis()
    expect(busy.status).to_contain_text("Matches the reference")


def test_a_waiting_job_shows_its_place_and_ends_when_its_device_has_no_worker(busy, site):
    expect(busy.status).to_contain_text("Matches the reference")
    runners = set(psutil.Process(site.worker.process.pid).children()) - {site.compile_worker()}
    silenced = [member for runner in runners for member in (runner, *runner.children())]
    for process in silenced:
        process.suspend()  # as on a machine whose cable is pulled. A killed one would be started again
    try:
        busy.type_over(busy.program, SLOW.replace("300", "2"))
        busy.run(wait=False)
        expect(busy.status).to_contain_text("Next in line")
        expect(busy.page.locator("#diagnostics")).to_contain_text("the worker that it was waiting for has gone")
        busy.page.keyboard.press("Control+Enter")
        expect(busy.page.locator("#notice")).to_contain_text("No worker is alive to run the program")
    finally:
        for process in silenced:
            process.resume()
