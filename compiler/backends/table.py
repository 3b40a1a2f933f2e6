"""Every backend by name. Users' programs can call these routines and no others."""

from __future__ import annotations

from compiler.backends.backend import Routine
from compiler.backends.clblast import CLBLAST
from compiler.ir.stmt import CallLibrary

BACKENDS = {each.name: each for each in (CLBLAST,)}
ROUTINES = {routine.full_name: routine for backend in BACKENDS.values() for routine in backend.routines.values()}


def routine_of(call: CallLibrary) -> Routine:
    return BACKENDS[call.library].routines[call.routine]
