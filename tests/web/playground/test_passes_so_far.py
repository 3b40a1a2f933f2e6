"""Passes that are shown while later ones run. The test plays the compile worker, so that it can hold the job still."""

import pytest
from playwright.sync_api import expect

from compiler.job.requests import Compile
from examples import EXAMPLES
from tasks import roles
from tasks.progress import ProgressWriter
from tasks.sandbox.launcher import Launcher
from tasks.scheduler import new_step
from tasks.settings import Settings
from tasks.steps import Observer, compile_in
from tasks.store import RedisStore
from tasks.store.events import Event, Order, new_job_id
from tasks.store.shares import Holder
from tests.support.jobs import submission
from tests.support.processes import wait_for
from tests.support.programs import machine


class Pieces(Observer):
    def __init__(self):
        self.pieces = []

    def staged(self, trace, report):
        self.pieces.append((trace, report))


class HeldJob:
    def __init__(self, redis_url):
        asked, self._seen = submission(EXAMPLES[0].source.replace("+ B[vi]", "* 37.0")), Pieces()
        with Launcher(roles.COMPILING, Settings()) as launcher, launcher.start_child() as child:
            self.whole = compile_in(child, Compile(asked), machine(), self._seen)
        self.names, self.id, self._sent = [each.name for each in self.whole.report.passes], new_job_id(), 0
        store, order = RedisStore(redis_url, Settings()), Order(program="", inputs=None, options=asked.options)
        step = new_step(self.id, order.replace(machine=machine()), "compile").replace(is_started=True)
        store.jobs.create(self.id, order, Event(state="running", step="Starting"))
        store.jobs.append(self.id, pending=[step])
        self.store, self.worker = store, ProgressWriter(store, step, Holder("", self.id), program="")

    def go_on_until(self, name):
        for piece in self._seen.pieces[self._sent : (end := self.names.index(name))]:
            self.worker.staged(*piece)
        self.worker.began(name)
        self._sent = end


@pytest.fixture
def held(playground):
    job = HeldJob(playground.redis_url)
    with job.worker.heartbeat():
        yield job
    job.store.jobs.forget(job.id)


def test_the_api_and_the_page_have_each_pass_as_it_ends(held, api, lab):
    held.go_on_until("SplitHostDevice")
    path, count = f"/api/v1/jobs/{held.id}", held.names.index("SplitHostDevice")
    job = wait_for(lambda: (seen := api.get(path).json)["step"] == "Running SplitHostDevice" and seen)
    assert job["report"] is None and [each["name"] for each in job["passes_so_far"]] == held.names[:count]
    early = [api.get(f"{path}/passes/{number}").json for number in range(count)]
    assert api.get(f"{path}/passes/{count}").status == api.get(f"{path}/graph").status == 409

    lab.page.route("**/jobs?*", lambda route: route.fulfill(body=api.get(f"/jobs/{held.id}").body))
    lab.run(wait=False)
    expect(lab.page.locator("#passes-to-come")).to_have_count(0)  # the chosen pass may be about to come
    lab.page.wait_for_timeout(400)
    held.go_on_until("SplitHostDevice")
    lab.expect_pass(next(each["name"] for each in job["passes_so_far"][1:] if each["changed"]))
    expect(lab.stage).to_contain_text("37.0")
    expect(lab.stage.get_by_role("button", name="Edit from here")).to_be_hidden()
    expect(lab.page.locator("#panel-passes")).to_have_css("opacity", "1")

    held.go_on_until(held.names[-1])
    lab.expect_pass("SplitHostDevice")  # which the example opens on
    expect(lab.page.locator("#passes-to-come")).to_be_visible()

    held.worker.traced(held.whole.trace, held.whole.report)
    expect(lab.page.locator("#passes-to-come")).to_have_count(0)
    expect(lab.stage.get_by_role("button", name="Edit from here")).to_be_visible()
    assert api.get(path).json["passes_so_far"] == []
    assert early == [api.get(f"{path}/passes/{number}").json for number in range(count)]
