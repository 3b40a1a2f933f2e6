"""Parallel loops of the host program: which become tasks, and the threads that run those."""

import ctypes
import threading
import time

import pytest

from compiler.runtime.host import core_count
from compiler.runtime.services import Table
from compiler.runtime.team import Team
from tests.support.programs import compiled, function, run, stage_text

TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, TASK, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
BUFFERS = 'A: T.Buffer((20000,), "int32"), B: T.Buffer((20000,), "int32")'


def share(team, task, first, stop):
    table = Table(team=team.address)
    PARALLEL_FOR(team.parallel_for)(ctypes.addressof(table), TASK(task), None, first, stop)


def test_each_iteration_runs_once_whatever_the_range():
    team = Team()
    for first, stop in [(0, 0), (5, 2), (0, 1), (-3, 4), (7, 1000)] * 40:
        seen = []
        share(team, lambda _, start, end, seen=seen: seen.extend(range(start, end)), first, stop)
        assert sorted(seen) == list(range(first, stop))


@pytest.mark.skipif(core_count() < 2, reason="there is no helper")
def test_helpers_wake_for_work_and_end_with_their_team():
    before, team = set(threading.enumerate()), Team()
    helpers, meeting, met = set(threading.enumerate()) - before, threading.Barrier(2, timeout=60), []
    for _ in range(2):
        time.sleep(0.2)  # so that they sleep
        share(team, lambda *_: met.append(meeting.wait()), 0, 2)
    assert sorted(met) == [0, 0, 1, 1]
    del team
    for helper in helpers:
        helper.join(60)
        assert not helper.is_alive()


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("for i in T.parallel(3, 20000):\n    B[i] = A[i] + 1", ""),
        ("for i in range(20000):\n    B[i] = A[i] + 1", ""),
        ("for i in T.parallel(1, 20000):\n    B[i] = B[i - 1] + A[i]", "runs on one thread: one iteration"),
        ("for i in range(1, 20000):\n    B[i] = B[i - 1] + A[i]", "stays serial: one iteration"),
        ("for i in T.parallel(20000):\n    T.atomic_add(B[i % 7], A[i])", "atomic updates"),
        ('for i in T.parallel(20000):\n    assert A[i] < 99999, "large"\n    B[i] = A[i]', "a call or a check"),
    ],
    ids=["marked", "long", "marked scan", "long scan", "atomic", "check"],
)
def test_only_a_loop_that_is_safe_to_share_gets_threads(body, why):
    text = function(BUFFERS, body)
    report = run(text, target="llvm").report
    assert report.check.verdict == "matches", report.diagnostics
    assert ("@runtime.parallel_for" in report.sources.llvm) == (not why)
    assert why in " ".join(each for stage in compiled(text, target="llvm").trace.stages for each in stage.remarks)


def test_of_two_parallel_loops_the_outer_one_is_shared():
    body = "for i in T.parallel(100):\n    for j in T.parallel(200):\n        B[i * 200 + j] = A[i * 200 + j]"
    compilation = compiled(function(BUFFERS, body), target="llvm")
    text = stage_text(compilation, "SerializeThreads")
    assert "i in T.parallel(100)" in text and "j in range(200)" in text


@pytest.mark.parametrize("loop", ["range", "T.parallel"])
def test_a_function_that_is_given_one_buffer_twice_keeps_its_order(loop):
    text = """
@I.ir_module
class Module:
    @T.prim_func
    def carry(A: T.Buffer((20000,), "int32"), B: T.Buffer((20000,), "int32")):
        for i in range(19999):
            with T.block("B"):
                v = T.axis.remap("S", [i])
                B[v] = A[v + 1] + A[0]

    @T.prim_func
    def main(A: T.Buffer((20000,), "int32")):
        Module.carry(A, A)
"""
    report = run(text.replace("range", loop), target="llvm").report
    assert "parallel_for(" not in report.sources.llvm
    assert report.check.verdict == "matches", report.diagnostics
