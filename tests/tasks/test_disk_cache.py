import os

import pytest

from tasks.data_folder import cache_folder
from tasks.disk_cache import DiskCache, key_of
from tasks.settings import Settings


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLAB_HOME", str(tmp_path))


def test_parts_cannot_be_moved_across_their_boundary():
    assert key_of("ab", b"c") == key_of(b"ab", "c") != key_of("a", "bc")


def test_the_entry_that_was_used_longest_ago_makes_room():
    cache = DiskCache("things", Settings(cache_mb=2))
    for age, key in enumerate("ab"):
        cache.put(key, key.encode())
        os.utime(cache_folder() / "things" / key, (age, age))
    assert cache.get("a") == b"a"
    cache.put("c", b"c")
    cache.put("too large", bytes(2**19 + 1))
    assert [cache.get(key) for key in ("a", "b", "c", "too large")] == [b"a", None, b"c", None]


def test_a_file_that_is_damaged_or_misnamed_is_no_entry():
    cache, folder = DiskCache("things", Settings()), cache_folder() / "things"
    cache.put("a", b"whole")
    (folder / "b").write_bytes(kept := (folder / "a").read_bytes())
    (folder / "a").write_bytes(kept[:-1])
    assert cache.get("a") is cache.get("b") is None


def test_with_no_room_nothing_is_read_or_written():
    DiskCache("things", Settings()).put("a", b"earlier")
    cache = DiskCache("things", Settings.from_environment({"LOWERLAB_CACHE_MB": "0"}))
    cache.put("b", b"later")
    assert cache.get("a") is None and os.listdir(cache_folder() / "things") == ["a"]


def test_a_folder_that_cannot_be_made_holds_nothing():
    cache_folder().write_text("a file")
    (cache := DiskCache("things", Settings())).put("a", b"a")
    assert cache.get("a") is None
