"""An uploaded repro file is a stranger's data: it is refused, or else every view shows it harmlessly."""

import io
import math
import zipfile
from random import Random

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays
from compiler.stored.repro import MANIFEST, unpack_repro
from examples import EXAMPLES
from tests.web.crafted import changed, mutated, open_repro, places, write_repro
from tests.web.support import Api
from web.app import create_app
from web.link_store.store import LinkStore

GRAPH = """@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((32, 32), "float32")):
        y = R.matmul(x, x)
        z = R.matmul(y, x)
        return z
"""


def repro_of(api, source, **options):
    path, _ = api.run(source, **options)
    link = api.post_json({"job": path.rpartition("/")[2]}, path="/api/v1/links").json
    return api.get(f"/api/v1/links/{link['id']}/repro").body


@pytest.fixture(scope="module")
def real(playground):
    return open_repro(repro_of(Api(playground.url), GRAPH, profile="generic-gpu"))


@pytest.fixture
def client(tmp_path, monkeypatch):
    """Of a server with no Redis. An error in a view is raised in the test."""
    for limit in ("RENDER_SECONDS", "LINKS", "UPLOAD_MB", "REQUESTS"):
        monkeypatch.setenv(f"LOWERLAB_{limit}_PER_MINUTE", "1000000")
    app = create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path)))
    app.testing = True
    return app.test_client()


def upload(client, repro):
    return client.post("/api/v1/links", data={"file": (io.BytesIO(repro), "repro.zip")})


def array_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


def compressed_zeros():
    np.savez_compressed(file := io.BytesIO(), np.zeros(2**20))
    return file.getvalue()


def each_listing(**fields):
    return lambda listings: [listing | fields for listing in listings]


@pytest.mark.parametrize(
    ("path", "change", "words"),
    [
        (("trace", "stages", 3, "parts"), lambda _: [10**6], "a listing that is not there"),
        (("trace", "stages", 3, "parts"), lambda parts: parts[-1:] * 10**6, "over 128 MB"),
        (("trace", "stages"), lambda stages: stages * 2, "passes that its report lacks"),
        (("trace", "listings"), each_listing(origins=[]), "do not pair up"),
        (("trace", "listings"), each_listing(convention=7), "unknown calling convention"),
        (("trace", "kernel_parameters"), lambda _: {"other": []}, "a kernel that is not there"),
        (("trace", "graph", "arrows", 0, "target"), lambda _: 99, "ends at no box"),
        (("trace", "graph", "branches"), lambda _: [{"title": "then", "parent": 0}], "within itself"),
        (("trace",), lambda _: b"[" + b"[]," * 6_000_000, "10,000,000 values"),
        (("report", "timings", "run_ms"), lambda _: math.nan, "`run_ms`"),
        (("report", "timings", "kernels", 0, "flops"), lambda _: 10**400, "`flops`"),
        (("manifest", "version"), lambda _: "\ud800", "`manifest`"),
        (("manifest", "version"), lambda _: "x" * 2**22, "limit of 2 MB"),
        (("outputs",), lambda _: compressed_zeros(), "its outputs"),
        (("outputs",), lambda _: array_header((2**20, 2**20)), "its outputs"),
        (("outputs",), lambda _: pack_arrays({"0": np.array([["a", "b"]] * 2)}), "its outputs"),
    ],
)
def test_a_crafted_file_is_refused_with_its_cause_and_nothing_is_stored(client, real, tmp_path, path, change, words):
    answer = upload(client, write_repro(changed(real, path, change)))
    assert answer.status_code == 400 and words in answer.json["error"]
    assert not list(tmp_path.iterdir())


def test_a_zip_bomb_is_refused_by_its_size(client):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, bytes(2**20))
        archive.filelist *= 600  # each entry of the directory points at the same data
    answer = upload(client, file.getvalue())
    assert answer.status_code == 400 and "over the limit of 512 MB" in answer.json["error"]


def test_an_upload_is_marked_as_its_authors_word_and_keeps_its_id(client, real, api):
    repro = write_repro(real)
    link_id = upload(client, repro).json["id"]
    assert link_id == unpack_repro(repro).id
    with_notes = client.post("/api/v1/links", json={"job": link_id, "notes": [{"text": "Look."}]}).json["id"]
    for each in (link_id, with_notes):
        assert client.get(f"/api/v1/links/{each}").json["uploaded"] is True
        for path in (f"/s/{each}", f"/s/{each}/present", f"/s/{each}/embed", f"/api/v1/links/{each}/markdown"):
            assert "s word" in client.get(path).text, path

    own = repro_of(api, GRAPH, profile="generic-gpu")  # uploading what a server made itself casts no doubt on it
    link_id = api.post_form(path="/api/v1/links", file=own).json["id"]
    assert api.get(f"/api/v1/links/{link_id}").json["uploaded"] is False
    assert b"s word" not in api.get(f"/s/{link_id}").body


def views(link_id, original_id, content, path):
    """Those that could show the value at `path`. Of the passes, only the ones that it belongs to."""
    stages = content["trace"]["stages"] if "trace" in content else []
    numbers = {0, len(stages) - 1} if stages else set()
    if path[1:2] in [("stages",), ("passes",)] and path[2:]:
        numbers.add(path[2])
    if path[1:2] == ("listings",) and path[2:]:
        numbers.update([n for n, stage in enumerate(stages) if path[2] in stage["parts"]][:1])
    tabs = ["graph", "roofline", "boundary", "timeline", "follow?line=5", "follow?node=x", "launches/0", "outputs/0"]
    slides = ["program", "boundary", "opencl", "diagnostics", "outputs", "timeline", "timings"]
    tabs += [f"slides/{key}" for key in slides] + ["sources/opencl", "sources/llvm"]
    for number in numbers:
        tabs += [f"passes/{number}", f"passes/{number}?step=1", f"slides/{stages[number]['name']}"]
    return [
        *(f"/jobs/{link_id}/{tab}" for tab in tabs),
        *(f"/s/{link_id}{view}" for view in ("", "/present", "/embed")),
        *(f"/api/v1/links/{link_id}{view}" for view in ("", "/markdown", "/passes/1")),
        *(f"{page}?left={original_id}&right={link_id}" for page in ("/compare", "/api/v1/compare")),
        *(f"/searches/{link_id}{view}" for view in ("", "?kernel=0", "/kernels/0")),
        f"/jobs/{link_id}",
    ]


def check_mutants(client, content, seeds):
    """Gives how many were accepted."""
    original_id, fields, accepted = upload(client, write_repro(content)).json["id"], places(content), 0
    for seed in seeds:
        random = Random(seed)
        path = random.choice(random.choice(fields))
        answer = upload(client, write_repro(changed(content, path, lambda value: mutated(value, random))))  # noqa: B023
        assert answer.status_code in (201, 400), (seed, path)
        if answer.status_code == 201:
            accepted, link_id = accepted + 1, answer.json["id"]
            offline = [f"/api/v1/links/{link_id}/offline.html"] if accepted % 10 == 1 else []  # it takes long
            for url in views(link_id, original_id, content, path) + offline:
                shown = client.get(url)
                assert shown.status_code in (200, 404, 409), (seed, path, url)
                assert shown.mimetype != "text/html" or "<i id=marker" not in shown.text, (seed, path, url)
    return accepted


def test_a_few_random_changes_break_no_view(client, real):
    assert check_mutants(client, real, range(4))


@pytest.mark.parametrize("options", [{}, {"trials": 3}, {"host": "opencl"}], ids=str)
def test_many_random_changes_break_no_view(client, api, options):
    assert check_mutants(client, open_repro(repro_of(api, GRAPH, **options)), range(100, 160)) > 10


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_repro_file_of_every_example_is_accepted(client, api, example):
    assert upload(client, repro_of(api, example.source, **example.options)).status_code == 201
