"""`libraries.c`: the runtime's `call_library`, from the C that each library gives for its routines."""

from __future__ import annotations

import textwrap

from compiler.libraries.library import Library, Routine
from compiler.libraries.table import LIBRARIES, ROUTINES
from compiler.results.bundle import BuiltProgram

_SOURCE = """\
/* The routines of external libraries that the host program calls. Its device context is their queue. */
#define CL_TARGET_OPENCL_VERSION 120
{includes}
#include <stdio.h>
#include <string.h>

#include "device.h"

static cl_mem buffer_in(const uint64_t *slot) {{
  cl_mem buffer;
  memcpy(&buffer, slot, sizeof buffer);
  return buffer;
}}
{functions}
int32_t device_call_library(lowerlab_runtime *runtime, void *context, int32_t site, const char *routine,
                            const uint64_t *slots) {{
  int status = -1;
  (void)runtime, (void)site;
{choices}
  if (status) fprintf(stderr, "lowerlab: %s failed with status %d\\n", routine, status);
  return status != 0;
}}
"""


def libraries_called(program: BuiltProgram) -> list[Library]:
    return [LIBRARIES[name] for name in program.libraries]


def libraries_source(program: BuiltProgram) -> str:
    routines = _routines(program)
    return _SOURCE.format(
        includes="\n".join(f"#include <{library.c_header}>" for library in libraries_called(program)),
        functions="".join(map(_function, routines)),
        choices="\n".join(
            f'  if (!strcmp(routine, "{each.full_name}")) status = {each.library}_{each.name}(context, slots);'
            for each in routines
        ),
    )


def _routines(program: BuiltProgram) -> list[Routine]:
    return [ROUTINES[name] for name in sorted({site.kernel for site in program.launch_sites if site.is_library})]


def _function(routine: Routine) -> str:
    lines = [f"cl_mem {each.name} = buffer_in(&slots[{at}]);" for at, each in enumerate(routine.buffers)]
    lines += [f"int64_t {name} = (int64_t)slots[{at}];" for at, name in enumerate(routine.integers, len(lines))]
    body = textwrap.indent("\n".join([*lines, routine.c_body]), "  ")
    return (
        f"\nstatic int {routine.library}_{routine.name}(cl_command_queue queue, const uint64_t *slots) {{\n{body}}}\n"
    )
