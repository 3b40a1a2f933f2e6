"""Real web processes over one store of links, when it fills up or is damaged, and when one of them is killed."""

import contextlib
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from compiler.common.arrays import pack_arrays
from compiler.job.submission import Submission
from compiler.results.report import Report
from compiler.stored.link import PageView, freeze
from compiler.stored.repro import pack_repro, unpack_repro
from tests.support.processes import LOWERLAB, Server, lowerlab
from tests.web.links.test_links import DOUBLE, INPUTS, share
from tests.web.support import PATIENCE_SECONDS, Api, Playground
from web.link_store.store import ABANDONED_SECONDS

MB = 2**20


def web_process(folder, playground, links, command=LOWERLAB, **environment):
    environment |= {"LOWERLAB_REDIS_URL": playground.redis_url, "LOWERLAB_LINKS": str(links)}
    return Server(folder, "web", "--bind", "127.0.0.1:0", environment=environment, command=command)


def link_with(weights):
    return freeze(Submission(b"x"), Report(), None, outputs=None, weights=weights, peaks=None, view=PageView())


def upload(api, link):
    return api.post_form("/api/v1/links", file=pack_repro(link))


def is_whole(api, link_id):
    answer = api.get(f"/api/v1/links/{link_id}/repro")
    return answer.status == 200 and unpack_repro(answer.body).id == link_id


@contextlib.contextmanager
def page_at(browser, url):
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with browser.new_context() as context:
        lab = Playground(context.new_page())
        lab.page.goto(url)
        yield lab


@pytest.fixture(scope="module")
def pair(playground, tmp_path_factory):
    """Two `lowerlab web` with one store of 8 MB: their APIs, and its folder."""
    folder = tmp_path_factory.mktemp("pair")
    limits = {"LOWERLAB_LINK_STORE_MB": "8", "LOWERLAB_LINK_MB": "3", "LOWERLAB_WEB_PROCESSES": "1"}
    first, second = (web_process(folder / name, playground, folder / "links", **limits) for name in "ab")
    with first, second:
        yield Api(first.url), Api(second.url), folder / "links"


@pytest.fixture(scope="module")
def job(playground):
    api = Api(playground.url)
    return api.finish(api.post_form(source=DOUBLE, inputs=INPUTS, options='{"target": "llvm"}'))[0]


def test_two_servers_save_at_once_and_open_each_others_links(pair, job):
    *apis, _ = pair
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda n: share(apis[n % 2], job, view={"step": n // 4})["id"], range(16)))
    assert len(set(made)) == 4
    assert all(is_whole(api, link_id) for api in apis for link_id in set(made))


def test_the_limits_hold_across_servers_and_evict_nothing(pair, job):
    first, second, folder = pair
    refused = upload(first, link_with(bytes(4 * MB)))
    assert refused.status == 413 and "limit of 3 MB for one link (LOWERLAB_LINK_MB)" in refused.json["error"]

    *kept, last = (link_with(bytes([n]) * (2 * MB + 100_000)) for n in range(4))
    assert [upload(api, link).status for api, link in zip((first, second, first), kept, strict=True)] == [201] * 3
    for api in (first, second):
        refused = upload(api, last)
        assert refused.status == 503 and "link storage limit of 8 MB (LOWERLAB_LINK_STORE_MB)" in refused.json["error"]
        assert all(is_whole(api, link.id) for link in kept)

    (folder / "parts" / kept[0].manifest.parts["weights"]).write_bytes(b"?" * 2 * MB)
    assert upload(second, kept[0]).status == 201 and is_whole(first, kept[0].id)  # mending needs no room
    assert lowerlab("delete-link", kept[1].id, environment={"LOWERLAB_LINKS": str(folder)}).returncode == 0
    assert first.get(f"/s/{kept[1].id}").status == 404
    assert upload(second, last).status == 201


@pytest.mark.parametrize("part", ["manifest", "program", "options", "inputs", "trace", "report", "outputs"])
def test_a_damaged_file_is_named_and_sharing_again_mends_it(pair, job, part):
    first, second, folder = pair
    link_id = share(first, job, view={"tab": part})["id"]
    link = unpack_repro(first.get(f"/api/v1/links/{link_id}/repro").body)
    file = folder / (f"manifests/{link_id}.json" if part == "manifest" else f"parts/{link.manifest.parts[part]}")
    file.write_bytes(file.read_bytes()[:-9])

    said = f"This link is damaged: its `{part}` is missing or altered. Ask its sender to share it again."
    route = {"inputs": "/inputs", "trace": "/passes/1", "outputs": "/outputs.npz"}.get(part, "")
    for path in (f"/api/v1/links/{link_id}{route}", f"/api/v1/links/{link_id}/repro"):
        answer = second.get(path)
        assert (answer.status, answer.json) == (422, {"error": said})
    if part not in ("inputs", "outputs"):  # the page opens without those
        page = second.get(f"/s/{link_id}/present" if part == "trace" else f"/s/{link_id}")
        assert page.status == 422 and b"This link is damaged" in page.body

    assert share(first, job, view={"tab": part})["id"] == link_id
    assert is_whole(second, link_id) and second.get(f"/s/{link_id}").status == 200


def test_damaged_weights_are_never_run(pair):
    first, second, folder = pair
    link = link_with(pack_arrays({"w": np.float32([1.5, -7])}))
    upload(first, link)
    digest = link.manifest.parts["weights"]
    (folder / "parts" / digest).write_bytes(pack_arrays({"w": np.float32([1.5, 7])}))
    damaged = second.get(f"/api/v1/links/{link.id}/repro")
    assert damaged.status == 422 and "`weights`" in damaged.json["error"]
    _, report = second.finish(second.post_json({"source": DOUBLE, "constants": digest}))
    assert report["status"] != "ok" and "weights" in report["diagnostics"][0]["message"]


def on_a_small_disk(folder):
    """The command, with a disk of 1 MB on `folder` that only its own processes see. None if that is not allowed."""
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"'
    mounting = ["unshare", "--mount", "sh", "-c", script, str(folder)]
    with contextlib.suppress(FileNotFoundError):
        if subprocess.run([*mounting, "true"], capture_output=True).returncode == 0:
            return [*mounting, *LOWERLAB]
    return None


def test_a_full_disk_refuses_new_links_and_keeps_the_old(playground, browser, job, tmp_path):
    (links := tmp_path / "links").mkdir()
    command, cause = on_a_small_disk(links), "No space left on device"
    with web_process(tmp_path, playground, links, command or LOWERLAB) as server:
        api = Api(server.url)
        old = share(api, job)["id"]
        if command:
            with contextlib.suppress(OSError), open(f"/proc/{server.process.pid}/root{links}/filler", "wb") as filler:
                filler.write(bytes(MB))
        else:
            cause = "File too large"
            for process in psutil.Process(server.process.pid).children(recursive=True):
                process.rlimit(psutil.RLIMIT_FSIZE, (100, 100))
        said = f"The store of links cannot be used ({cause}). Tell whoever runs this server."

        refused = upload(api, new := link_with(b"new"))
        assert (refused.status, refused.json) == (503, {"error": said})
        assert api.get(f"/s/{new.id}").status == 404 and is_whole(api, old)
        with page_at(browser, server.url) as lab:
            lab.wait_until_done()
            lab.page.get_by_role("button", name="Share").click()
            expect(lab.page.get_by_text(said)).to_be_visible()
            expect(lab.status).to_contain_text("Matches the reference")

        if command:
            os.unlink(filler.name)
            assert upload(api, new).status == 201


def test_a_server_killed_while_it_saves_leaves_no_half_link(playground, job, tmp_path):
    links, link = tmp_path / "links", link_with(bytes(200 * MB))  # the last part, and long in the writing
    with web_process(tmp_path, playground, links, LOWERLAB_WEB_PROCESSES="1") as server, ThreadPoolExecutor() as pool:
        api = Api(server.url)
        old = share(api, job)["id"]
        before, (*_, worker) = set(links.rglob("*/*")), psutil.Process(server.process.pid).children(recursive=True)
        saving = pool.submit(upload, api, link)
        while not any(map(is_large, links.glob("parts/.unfinished-*"))):
            assert not saving.done()
        worker.kill()
        assert isinstance(saving.exception(), ConnectionError)

        assert api.get(f"/s/{link.id}").status == 404 and is_whole(api, old)  # from the process that took its place
        leftovers = set(links.rglob("*/*")) - before
        assert links / "parts" / link.manifest.parts["program"] in leftovers
        for file in leftovers:
            os.utime(file, (time.time() - ABANDONED_SECONDS - 1,) * 2)
        share(api, job, view={"step": 1})
        assert not any(file.exists() for file in leftovers) and is_whole(api, old)
        assert upload(api, link).status == 201 and api.get(f"/s/{link.id}").status == 200


def is_large(file):
    with contextlib.suppress(FileNotFoundError):
        return file.stat().st_size > MB
