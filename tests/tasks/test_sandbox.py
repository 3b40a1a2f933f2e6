import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tasks import faults
from tasks.sandbox.channel import Channel, ChannelClosed, Message
from tasks.sandbox.child import Abandoned, ChildTimedOut, Died, OutOfMemory, OverLimit
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tests.support.processes import is_gone, wait_for

ROLE = "tests.tasks.unruly_role"


@pytest.fixture(scope="module")
def launcher():
    with Launcher(ROLE, Settings(memory_mb=200, file_mb=1), warm=True) as launcher:
        yield launcher


@pytest.fixture
def child(launcher):
    with launcher.start_child() as child:
        yield child


def is_allowed(child, action, path):
    return child.ask(Message(action, {"path": os.fsencode(path)}))["allowed"] == b"yes"


def test_large_parts_arrive_whole(child):
    parts = {"empty": b"", "large": os.urandom(5_000_000)}
    assert child.ask(Message("echo", parts)) == parts


def test_a_child_inherits_the_warm_up_and_nothing_of_an_earlier_job(launcher):
    for text in (b"first", b"second"):
        with launcher.start_child() as child:
            reply = child.ask(Message("remember", {"text": text}))
            assert Path(os.fsdecode(reply["folder"]), "note").read_bytes() == text
        assert reply["memory"] == b"warm " + text
        assert not os.path.exists(reply["folder"])


def test_without_landlock_a_child_says_so_and_keeps_its_other_limits(tmp_path):
    with Launcher("tests.tasks.old_kernel_role", Settings()) as launcher, launcher.start_child() as child:
        assert is_allowed(child, "write", tmp_path / "file")
        assert "Landlock" in child.missing_protections[0]
        with pytest.raises(ChildTimedOut):
            child.ask(Message("spin"), seconds=0.1)


def test_the_scratch_folder_is_usable(child):
    assert all(is_allowed(child, action, "file") for action in ("write", "read", "remove"))


def test_only_the_drivers_variables_are_inherited(monkeypatch):
    monkeypatch.setenv("LOWERLAB_REDIS_URL", "redis://:password@127.0.0.1")
    monkeypatch.setenv("POCL_DEBUG", "0")
    with Launcher(ROLE, Settings()) as launcher, launcher.start_child({"EXTRA": "1"}) as child:
        environment = child.ask(Message("environment"))
    assert "LOWERLAB_REDIS_URL" not in environment
    assert (environment["POCL_DEBUG"], environment["EXTRA"]) == (b"0", b"1")


def test_a_spin_is_stopped_and_its_helpers_with_it(child):
    helper = int(child.ask(Message("start-helper"))["pid"])
    with pytest.raises(ChildTimedOut):
        child.ask(Message("spin"), seconds=0.2)
    assert wait_for(lambda: is_gone(helper))


def test_an_abandoned_child_is_killed(child):
    seen = []
    with pytest.raises(Abandoned):
        child.ask(Message("spin"), on_progress=seen.append, abandoned=lambda: bool(seen))
    assert is_gone(int(seen[0].parts["pid"]))


def test_resident_memory_is_limited(child):
    with pytest.raises(OutOfMemory):
        child.ask(Message("hoard"))


@pytest.mark.parametrize(
    ("request_kind", "words", "setting"),
    [
        ("many-files", "scratch space limit of 4 MB", "LOWERLAB_SCRATCH_MB"),
        ("empty-files", "scratch space limit of 4 MB", "LOWERLAB_SCRATCH_MB"),
        ("deleted-files", "scratch space limit of 4 MB", "LOWERLAB_SCRATCH_MB"),
        ("orphans", "limit of 3 processes", "LOWERLAB_JOB_PROCESSES"),
    ],
)
def test_scratch_space_and_processes_are_limited(launcher, request_kind, words, setting):
    settings = Settings(scratch_mb=4, job_processes=3)
    with launcher.start_child(settings=settings) as child, pytest.raises(OverLimit) as stop:
        child.ask(Message(request_kind), seconds=30)
    diagnostic = faults.execution_stopped(stop.value, "run", settings)
    assert diagnostic.code == "limit-exceeded" and words in diagnostic.message and setting in diagnostic.fix


def test_a_helpers_memory_is_limited(child):
    with pytest.raises(OutOfMemory):
        child.ask(Message("helper-hoards"), seconds=30)


@pytest.mark.parametrize(
    ("request_kind", "status", "words"),
    [("crash", -signal.SIGSEGV, "last words"), ("raise", 1, "ZeroDivisionError"), ("fill-disk", -signal.SIGXFSZ, "")],
)
def test_a_death_gives_its_cause_and_the_next_child_works(launcher, request_kind, status, words):
    with launcher.start_child() as child, pytest.raises(Died) as death:
        child.ask(Message(request_kind))
    assert death.value.status == status
    assert words in death.value.log
    with launcher.start_child() as child:
        assert child.ask(Message("echo", {"a": b"b"})) == {"a": b"b"}
        assert child.close().log == ""


def test_a_killed_fork_server_is_replaced(launcher):
    def kill_fork_server(progress):
        psutil.Process(int(progress.parts["pid"])).parent().kill()
        folders.append(progress.parts["folder"])

    folders = []
    with launcher.start_child() as child, pytest.raises(Died):
        child.ask(Message("spin"), on_progress=kill_fork_server)
    assert not os.path.exists(folders[0])
    with launcher.start_child() as child:
        assert child.ask(Message("ping")) == {}


def test_a_role_that_cannot_be_imported_says_why():
    with (
        Launcher("no_such_role", Settings()) as launcher,
        launcher.start_child() as child,
        pytest.raises(Died, match="No module named 'no_such_role'"),
    ):
        child.ask(Message("ping"))


def test_a_spinning_child_does_not_outlive_a_killed_parent():
    script = f"""
from tasks.sandbox.channel import Message
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
show = lambda progress: print(*(part.decode() for part in progress.parts.values()), flush=True)
Launcher({ROLE!r}, Settings()).start_child().ask(Message("spin"), on_progress=show)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        pid, folder = parent.stdout.readline().split()
        parent.kill()
    assert wait_for(lambda: is_gone(int(pid)) and not os.path.exists(folder))


def framed(header):
    return len(header).to_bytes(4) + header


@pytest.mark.parametrize(
    "data",
    [
        b"\xff\xff\xff\xff",
        framed(b"\x80\x04N."),
        framed(b"[" * 4000),
        *(framed(json.dumps(["reply", sizes]).encode()) for sizes in ({"a": -1}, {"a": "1"}, {"a": 1001}, [])),
    ],
    ids=["long header", "pickle", "deep", "negative size", "textual size", "over the cap", "no names"],
)
def test_what_is_not_a_message_closes_the_channel(data):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data + bytes(2000))
        with pytest.raises(ChannelClosed):
            Channel(ours, max_bytes=1000).receive()
