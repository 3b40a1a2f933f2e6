"""Every library by name. Users' programs can call these routines and no others."""

from __future__ import annotations

from compiler.ir.stmt import CallLibrary
from compiler.libraries.clblast import CLBLAST
from compiler.libraries.library import Routine

LIBRARIES = {each.name: each for each in (CLBLAST,)}
ROUTINES = {routine.full_name: routine for library in LIBRARIES.values() for routine in library.routines.values()}


def routine_of(call: CallLibrary) -> Routine:
    return LIBRARIES[call.library].routines[call.routine]
