"""The threads that share a parallel loop of the host program.

They meet in machine code, since a trip through Python would take longer than many a loop. Each takes a part of what is
left until nothing is, so a slow or a sleeping thread holds nobody up.
"""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from functools import cache
from typing import Any, BinaryIO

import llvmlite.binding as llvm

from compiler.runtime.host import core_count, this_host
from compiler.targets.llvm_machine import optimize, target_machine

_CODE = """
%Table = type { [7 x ptr], ptr }  ; its functions, and then its team
%Team = type { ptr, ptr, i64, i64, i64, i64, i64, i32, i32 }

define void @parallel_for(ptr %table, ptr %task, ptr %captured, i64 %first, i64 %stop) {
entry:
  %team.at = getelementptr %Table, ptr %table, i32 0, i32 1
  %team = load ptr, ptr %team.at
  %captured.at = getelementptr %Team, ptr %team, i32 0, i32 1
  %stop.at = getelementptr %Team, ptr %team, i32 0, i32 2
  %unclaimed.at = getelementptr %Team, ptr %team, i32 0, i32 3
  %unfinished.at = getelementptr %Team, ptr %team, i32 0, i32 4
  %sleepers.at = getelementptr %Team, ptr %team, i32 0, i32 5
  %bell.at = getelementptr %Team, ptr %team, i32 0, i32 8
  %end = call i64 @llvm.smax.i64(i64 %first, i64 %stop)
  %iterations = sub i64 %end, %first
  store ptr %task, ptr %team
  store ptr %captured, ptr %captured.at
  store i64 %stop, ptr %stop.at
  store atomic i64 %iterations, ptr %unfinished.at seq_cst, align 8
  store atomic i64 %iterations, ptr %unclaimed.at seq_cst, align 8  ; from here on, the others may start
  %sleepers = atomicrmw xchg ptr %sleepers.at, i64 0 seq_cst
  br label %wake
wake:  ; each sleeper waits for one byte
  %woken = phi i64 [ 0, %entry ], [ %more, %ring ]
  %all_awake = icmp eq i64 %woken, %sleepers
  br i1 %all_awake, label %work, label %ring
ring:
  %bell = load i32, ptr %bell.at
  call i64 @write(i32 %bell, ptr %bell.at, i64 1)
  %more = add i64 %woken, 1
  br label %wake
work:
  %took = call i1 @take_part(ptr %team)
  br i1 %took, label %work, label %check
check:
  %unfinished = load atomic i64, ptr %unfinished.at seq_cst, align 8
  %is_done = icmp eq i64 %unfinished, 0
  br i1 %is_done, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %check
done:
  ret void
}

; Returns false if no iteration was left. The task is read only after a claim, when it cannot change until this is done.
define internal i1 @take_part(ptr %team) {
  %captured.at = getelementptr %Team, ptr %team, i32 0, i32 1
  %stop.at = getelementptr %Team, ptr %team, i32 0, i32 2
  %unclaimed.at = getelementptr %Team, ptr %team, i32 0, i32 3
  %unfinished.at = getelementptr %Team, ptr %team, i32 0, i32 4
  %parts.at = getelementptr %Team, ptr %team, i32 0, i32 6
  br label %look
look:
  %unclaimed = load atomic i64, ptr %unclaimed.at seq_cst, align 8
  %is_empty = icmp eq i64 %unclaimed, 0
  br i1 %is_empty, label %none, label %claim
claim:
  %parts = load i64, ptr %parts.at
  %share = udiv i64 %unclaimed, %parts
  %part = call i64 @llvm.smax.i64(i64 %share, i64 1)
  %left = sub i64 %unclaimed, %part
  %exchange = cmpxchg ptr %unclaimed.at, i64 %unclaimed, i64 %left seq_cst seq_cst
  %is_mine = extractvalue { i64, i1 } %exchange, 1
  br i1 %is_mine, label %run, label %look
run:
  %task = load ptr, ptr %team
  %captured = load ptr, ptr %captured.at
  %end = load i64, ptr %stop.at
  %first = sub i64 %end, %unclaimed
  %stop = sub i64 %end, %left
  call void %task(ptr %captured, i64 %first, i64 %stop)
  atomicrmw sub ptr %unfinished.at, i64 %part seq_cst
  ret i1 true
none:
  ret i1 false
}

; A helper's life. It looks for work for about a millisecond before it sleeps, and it ends when the pipe is closed.
define void @help(ptr %team) {
entry:
  %byte = alloca i8
  %sleepers.at = getelementptr %Team, ptr %team, i32 0, i32 5
  %pipe.at = getelementptr %Team, ptr %team, i32 0, i32 7
  br label %look
look:
  %tries = phi i32 [ 0, %entry ], [ 0, %look ], [ %again, %idle ], [ 0, %sleep ]
  %took = call i1 @take_part(ptr %team)
  br i1 %took, label %look, label %idle
idle:
  call i32 @sched_yield()
  %again = add i32 %tries, 1
  %is_patient = icmp ult i32 %again, 2000
  br i1 %is_patient, label %look, label %sleep
sleep:
  atomicrmw add ptr %sleepers.at, i64 1 seq_cst
  %pipe = load i32, ptr %pipe.at
  %got = call i64 @read(i32 %pipe, ptr %byte, i64 1)
  %is_closed = icmp eq i64 %got, 0
  br i1 %is_closed, label %done, label %look
done:
  ret void
}

declare i64 @llvm.smax.i64(i64, i64)
declare i32 @sched_yield()
declare i64 @read(i32, ptr, i64)
declare i64 @write(i32, ptr, i64)
"""


class _State(ctypes.Structure):
    """`%Team`."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("task", "captured")),
        *((name, ctypes.c_int64) for name in ("stop", "unclaimed", "unfinished", "sleepers", "parts")),
        *((name, ctypes.c_int32) for name in ("pipe", "bell")),  # the end that is read, and the end that is written
    )


class Team:
    """A helper for each core but the caller's. They end when this object goes."""

    def __init__(self) -> None:
        pipe, bell = os.pipe()
        weakref.finalize(self, os.close, bell)
        self._state = _State(parts=2 * core_count(), pipe=pipe, bell=bell)
        self._pipe = open(pipe, "rb")  # noqa: SIM115  (the helpers keep it open for as long as they need it)
        self.address, self.parallel_for = ctypes.addressof(self._state), _library()["parallel_for"]
        for _ in range(core_count() - 1):
            threading.Thread(target=_help, args=(_library(), self._state, self._pipe), daemon=True).start()


def _help(library: Any, state: _State, pipe: BinaryIO) -> None:
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library["help"])(ctypes.addressof(state))


@cache
def _library() -> Any:
    host = this_host()
    machine = target_machine(host.triple, host.cpu, host.features)
    linker = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(optimize(_CODE, machine)))
    return linker.export_symbol("parallel_for").export_symbol("help").link(_jit(), "team")


@cache
def _jit() -> Any:
    """Kept, since the code goes when this does."""
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
