"""The store of links, their format, and what a new run is said to differ in."""

import errno
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays, unpack_arrays
from compiler.job.machine import Peaks
from compiler.job.submission import Submission
from compiler.results.differences import Evidence, differences
from compiler.results.report import Report
from compiler.stored.link import PageView, UnreadableLink, freeze
from compiler.stored.repro import MANIFEST, is_repro, pack_repro, unpack_repro
from web.app import create_app
from web.link_store.store import LinkStore, StoreUnavailable, UnknownLink

STORED = Path(__file__).parents[2] / "links"
WEIGHTS = b"w" * 1000


def link_of(program, peaks=None):
    return freeze(Submission(program), Report(), None, outputs=None, weights=WEIGHTS, peaks=peaks, view=PageView())


@pytest.fixture(params=["folder", "object storage"])
def store(request, tmp_path):
    return LinkStore(str(tmp_path / "links [1]") if request.param == "folder" else f"memory://{tmp_path}")


def test_deleting_a_link_keeps_what_another_has(store):
    first, second = link_of(b"one"), link_of(b"other")
    store.save(first)
    store.save(second)
    assert store.delete(first.id) == len(b"one")
    with pytest.raises(UnknownLink):
        store.open(first.id)
    assert store.open(second.id).parts() == second.parts()
    assert store.delete(second.id) == sum(map(len, second.parts().values()))
    assert store.part(second.manifest.parts["weights"]) is None


def test_a_link_saved_during_a_deletion_is_whole(tmp_path, monkeypatch):
    store, first, second = LinkStore(str(tmp_path)), link_of(b"one"), link_of(b"other")
    store.save(first)
    part = store.part

    def save_after_the_first_scan(digest):
        monkeypatch.undo()
        store.save(second)
        return part(digest)

    monkeypatch.setattr(store, "part", save_after_the_first_scan)
    store.delete(first.id)
    assert store.open(second.id).parts() == second.parts()


def test_the_id_follows_the_content_and_the_view_but_not_the_peaks():
    link, peaks = link_of(b"one"), Peaks(gflops=1, gigabytes_per_second=1, compute_units=1, cache_bytes=1)
    assert link_of(b"one", peaks).id == link.id
    assert len({link.id, link_of(b"other").id, link.seen_as(PageView(tab="llvm")).id}) == 3


@pytest.mark.parametrize("writes", range(5))
def test_a_disk_that_fills_up_leaves_no_half_link(tmp_path, monkeypatch, writes):
    store, link, replace, done = LinkStore(str(tmp_path)), link_of(b"one"), os.replace, []

    def replace_while_there_is_room(source, target):
        if len(done) == writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        done.append(replace(source, target))

    monkeypatch.setattr(os, "replace", replace_while_there_is_room)
    with pytest.raises(StoreUnavailable, match="No space left"):
        store.save(link)
    with pytest.raises(UnknownLink):
        store.open(link.id)
    assert not list(tmp_path.rglob(".unfinished-*"))


@pytest.mark.parametrize("damage", ["part", "no part", "manifest", "view"])
def test_damage_is_noticed_and_saving_again_mends_it(tmp_path, damage):
    store, link = LinkStore(str(tmp_path)), link_of(b"one")
    store.save(link)
    part, manifest = tmp_path / "parts" / link.manifest.parts["program"], tmp_path / "manifests" / f"{link.id}.json"
    {
        "part": lambda: part.write_bytes(b"two"),
        "no part": part.unlink,
        "manifest": lambda: manifest.write_bytes(link.manifest_json[:40]),
        "view": lambda: manifest.write_bytes(link.manifest_json.replace(b"passes", b"llvm")),
    }[damage]()
    with pytest.raises(UnreadableLink, match="damaged"):
        store.open(link.id).submission()
    store.save(link)
    assert store.open(link.id).submission().program == b"one"


def rezipped(repro, change):
    with zipfile.ZipFile(io.BytesIO(repro)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return file.getvalue()


def test_a_faulty_repro_file_is_refused_with_its_cause(monkeypatch):
    repro = pack_repro(link_of(b"one"))
    faulty = {
        "not a whole repro file": repro[:200],
        "format 3": rezipped(repro, lambda name, data: data.replace(b'"format":1', b'"format":3')),
        "`weights` is missing or altered": rezipped(repro, lambda name, data: data.replace(WEIGHTS, b"x")),
    }
    for cause, data in faulty.items():
        assert is_repro(data)
        with pytest.raises(UnreadableLink, match=cause):
            unpack_repro(data)
    monkeypatch.setattr("compiler.stored.repro.USUAL_LINK_MB", 1)
    large = pack_repro(link_of(bytes(2**20)))
    with pytest.raises(UnreadableLink, match=r"over the limit of 1 MB.*LOWERLAB_LINK_MB"):
        unpack_repro(large, link_mb=1)
    assert unpack_repro(large, link_mb=2).part("program") == bytes(2**20)


def test_a_link_of_format_1_opens_whole_with_no_redis(tmp_path):
    link_id = "vmk3yrryyzpiot4p"
    with zipfile.ZipFile(STORED / "format-1.zip") as archive:
        archive.extractall(tmp_path)
    (tmp_path / "manifests").mkdir()
    (tmp_path / MANIFEST).rename(tmp_path / "manifests" / f"{link_id}.json")
    client = create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path))).test_client()

    shown = client.get(f"/api/v1/links/{link_id}").json
    parts = json.loads((tmp_path / "manifests" / f"{link_id}.json").read_text())["parts"]
    stored = {name: json.loads((tmp_path / "parts" / parts[name]).read_text()) for name in ("report", "options")}
    assert holds_all_of(shown["report"], stored["report"])
    assert holds_all_of(shown["submission"]["options"], stored["options"])
    assert shown["view"] == {"tab": "opencl", "stage": "FuseOps", "step": 0, "lines": [2, 3], "follow": None}
    assert "__kernel" in client.get(f"/jobs/{link_id}/sources/opencl/text").text
    outputs = unpack_arrays(client.get(f"/api/v1/links/{link_id}/outputs.npz").data)
    assert outputs["0"].tolist() == [0, 0, 0, 3]
    assert unpack_arrays(client.get(f"/api/v1/links/{link_id}/inputs").data)["x"].tolist() == [-2, -1, 0, 1]
    views = ["", "/graph", "/roofline", *(f"/passes/{number}" for number in range(len(shown["report"]["passes"])))]
    for path in (f"/s/{link_id}", *(f"/jobs/{link_id}{view}" for view in views)):
        assert client.get(path).status_code == 200, path
    assert unpack_repro((STORED / "format-1.zip").read_bytes()).id == link_id


def holds_all_of(now, then):
    """Later versions may add fields, but not drop or change one."""
    if isinstance(then, dict):
        return all(name in now and holds_all_of(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds_all_of, now, then))
    return now == then


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ([[np.nan, 1], [2, 3]], "The same, element for element."),
        ([[np.nan, 1], [2.5, np.nan]], "`y` differs in 2 of 4 elements, first at [1, 0]: from 2.0 to 2.5."),
        ([[0, 1], [2, 3]], "`y` differs in 1 of 4 elements, first at [0, 0]: from nan to 0.0."),
        ([1, 2], "`y` goes from float32[2, 2] to float32[2]."),
    ],
)
def test_outputs_are_compared_exactly(now, said):
    sides = (Evidence(Report(), None, pack_arrays({"y": np.float32(each)})) for each in ([[np.nan, 1], [2, 3]], now))
    (found,) = (each for each in differences(*sides) if each.subject == "Outputs")
    assert (found.text, found.differs) == (said, "same" not in said)
