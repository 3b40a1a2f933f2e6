"""Copying and verifying a store of links, as an operator does."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from compiler.job.submission import Submission
from compiler.results.report import Report
from compiler.stored.link import PageView, freeze
from tests.support.processes import lowerlab
from web.link_store.store import LinkStore, UnknownLink


def link_of(name, weights=b"shared"):
    return freeze(Submission(name.encode()), Report(), None, outputs=None, weights=weights, peaks=None, view=PageView())


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLAB_LINKS", str(tmp_path / "links"))
    return LinkStore(str(tmp_path / "links"))


def test_copies_made_while_links_are_saved_and_deleted_are_whole(store, tmp_path):
    lasting = [link_of(f"lasting {number}") for number in range(10)]
    for link in lasting:
        store.save(link)
    is_over = threading.Event()

    def churn(writer):
        """Uploads links whose weights the other writers use too, and deletes each a little later."""
        recent = []
        for number in itertools.takewhile(lambda _: not is_over.is_set(), range(20_000)):
            recent.append(link_of(f"{writer} {number}", b"%d" % (number % 7) * 50_000))
            store.save(recent[-1], uploaded=True)
            if len(recent) > 3:
                store.delete(recent.pop(0).id)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(churn, writer) for writer in range(3)]
        try:
            copies = [lowerlab("backup-links", tmp_path / f"copy {number}") for number in range(4)]
            verified = lowerlab("verify-links")
        finally:
            is_over.set()
        assert [writer.result() for writer in writers] == [None] * 3
    assert [(done.returncode, done.stdout) for done in (*copies, verified)] == [(0, "")] * 5

    passing = 0
    for number in range(4):
        copy, ids = LinkStore(str(tmp_path / f"copy {number}")), {link.id for link in lasting}
        assert ids <= set(copy.ids())
        for link_id in copy.ids():
            assert copy.open(link_id).parts() and copy.was_uploaded(link_id) == (link_id not in ids)
        passing += len(copy.ids()) - len(ids)
    assert passing


@pytest.mark.parametrize("moment", range(8))
def test_a_link_deleted_at_any_moment_of_its_copying_is_whole_or_absent(store, tmp_path, monkeypatch, moment):
    from web.link_store.backup import back_up

    store.save(link := link_of("going"), uploaded=True)
    source, copy, requests = LinkStore(str(tmp_path / "links")), LinkStore(f"memory://{tmp_path}"), itertools.count()

    def deleting_before(request):
        return lambda name: (next(requests) == moment and store.delete(link.id), request(name))[1]

    for method in ("read", "exists"):
        monkeypatch.setattr(source._files, method, deleting_before(getattr(source._files, method)))
    assert back_up(source, copy).faults == {} and store.ids() == []
    with contextlib.suppress(UnknownLink):
        assert copy.open(link.id).parts() == link.parts() and copy.was_uploaded(link.id)


def test_each_damaged_link_is_named_and_a_backup_keeps_its_good_copy_and_restores_it(store, tmp_path):
    sound, *damaged = links = [link_of(name) for name in ("sound", "altered", "lost", "cut")]
    for link in links:
        store.save(link)
    assert lowerlab("backup-links", tmp_path / "old").returncode == 0
    (tmp_path / "links/parts" / damaged[0].manifest.parts["program"]).write_bytes(b"other")
    (tmp_path / "links/parts" / damaged[1].manifest.parts["program"]).unlink()
    (tmp_path / f"links/manifests/{damaged[2].id}.json").write_bytes(damaged[2].manifest_json[:50])

    commands = [["verify-links"], ["backup-links", tmp_path / "new"], ["backup-links", tmp_path / "old"]]
    with ThreadPoolExecutor() as pool:
        for done in pool.map(lambda command: lowerlab(*command), commands):
            said = dict(line.split(": ", 1) for line in done.stdout.splitlines())
            assert done.returncode == 1 and set(said) == {link.id for link in damaged}
            assert "`program`" in said[damaged[0].id] and "`manifest`" in said[damaged[2].id]
    assert LinkStore(str(tmp_path / "new")).ids() == [sound.id]

    restored = lowerlab("backup-links", tmp_path / "links", "--from", tmp_path / "old")
    verified = lowerlab("verify-links", tmp_path / "links")
    assert (restored.returncode, verified.returncode) == (0, 0) and "links whole: 4." in verified.stderr


def test_a_copy_ignores_the_limits_and_a_mistyped_store_is_not_called_sound(store, tmp_path):
    store.save(link := link_of("large", bytes(2**21)))
    limits = {"LOWERLAB_LINK_MB": "1", "LOWERLAB_LINK_STORE_MB": "1"}
    assert lowerlab("backup-links", tmp_path / "copy", environment=limits).returncode == 0
    assert LinkStore(str(tmp_path / "copy")).open(link.id).parts() == link.parts()
    mistyped = lowerlab("verify-links", tmp_path / "cpoy")
    assert mistyped.returncode == 2 and "No link was ever stored there" in mistyped.stderr
    (tmp_path / "file").touch()
    assert lowerlab("backup-links", tmp_path / "file").returncode == 3
