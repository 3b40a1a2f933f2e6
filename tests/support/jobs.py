"""Programs for tests of the service and the command, and ways to follow their jobs."""

import re
from dataclasses import replace

from compiler.compile import compile_request
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from tests.support.processes import wait_for

DOUBLE = """\
@T.prim_func
def double(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")):
    for i in range(64):
        B[i] = A[i] * T.float32(2)
"""

MISSPELT = DOUBLE.replace("A[i]", "Alpha[i]")

# Nothing but its input keeps this loop going, so no analysis refuses it. The reference spends seconds on it.
ENDLESS = """\
@T.prim_func
def endless(A: T.Buffer((1,), "int32"), B: T.Buffer((1,), "int32")):
    B[0] = 1
    while B[0] != 0:
        B[0] = (B[0] * 3 + A[0] * 2) % 1024
"""

# Just large enough to be tuned.
PRODUCT = """\
@R.function
def main(a: R.Tensor((32, 48), "float32"), b: R.Tensor((48, 32), "float32")):
    return R.matmul(a, b)
"""

# OpenCL C for the top of a kernel, whose first parameter is BUFFER. The compiler would refuse the like in a program.
WILD_STORE = "((volatile __global int*)BUFFER)[1L << 44] = 1;"
SPIN = "for (;;) ((volatile __global int*)BUFFER)[0] += 1;"


def submission(program=DOUBLE, inputs=None, **options):
    return Submission(program.encode(), Options(**options), inputs)


def sabotaged(machine, statement):
    """A real compilation of DOUBLE, with `statement` put first in its kernel."""
    compilation = compile_request(Run(submission()), machine)
    return replace(compilation, bundle=with_statement(compilation.bundle, statement))


def with_statement(bundle, statement):
    program = bundle.program
    opencl, count = re.subn(
        r"void \w+\([^,]*?(\w+),[^{]*\{", lambda head: head[0] + statement.replace("BUFFER", head[1]), program.opencl
    )
    assert count == 1, program.opencl
    return replace(bundle, program=program.replace(opencl=opencl))


def finished(jobs, job_id):
    """The job's report, once it is done."""
    wait_for(lambda: jobs.view(job_id).state == "done")
    return jobs.view(job_id).report


def error_of(report):
    (error,) = [diagnostic for diagnostic in report.diagnostics if diagnostic.severity == "error"]
    assert error.fix
    return error
