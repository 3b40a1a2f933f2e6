"""The limits that hold for all of a job's processes together."""

import os

import psutil
import pytest

from tasks import faults, roles
from tasks.sandbox.channel import Message
from tasks.sandbox.child import OutOfMemory, OverLimit
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.survey import list_devices, self_test_request


@pytest.fixture(scope="module")
def launcher():
    with Launcher("tests.tasks.crowding_role", Settings(memory_mb=300)) as launcher:
        yield launcher


def crowd(launcher, seconds=10, **amounts):
    parts = {name: b"%d" % amount for name, amount in (amounts | {"seconds": seconds}).items()}
    with launcher.start_child() as child:
        return child.ask(Message("crowd", parts))


@pytest.mark.parametrize(("processes", "threads"), [(1, 400), (4, 100)])
def test_threads_are_limited_in_one_process_or_over_several(launcher, monkeypatch, processes, threads):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    with pytest.raises(OverLimit) as stop:
        crowd(launcher, processes=processes, threads=threads)
    diagnostic = faults.execution_stopped(stop.value, "run", Settings())
    assert diagnostic.code == "limit-exceeded"
    assert "limit of 260 threads" in diagnostic.message and "LOWERLAB_JOB_THREADS" in diagnostic.fix


def test_the_memory_of_all_processes_adds_up(launcher):
    with pytest.raises(OutOfMemory):
        crowd(launcher, processes=4, own_mb=100)


def test_memory_that_processes_share_counts_once(launcher):
    assert crowd(launcher, seconds=1, processes=4, shared_mb=150) == {}


def test_a_machine_with_many_processors_may_have_a_thread_for_each(launcher, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 384)
    assert crowd(launcher, seconds=1, processes=1, threads=400) == {}


def test_pocl_may_start_as_many_threads_as_it_is_told_to():
    many = dict.fromkeys(["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"], "384")
    with Launcher(roles.RUNNING, Settings()) as launcher, launcher.start_child(many) as child:
        pocl = [device for device in list_devices(child) if device.id.startswith("pocl")]
        if not pocl:
            pytest.skip("these variables are PoCL's")
        assert child.ask(self_test_request(pocl[0])) == {}
        assert psutil.Process(child._pid).num_threads() > 384
