import re

import pyopencl as cl
import pytest

from compiler.job.machine import POCL
from compiler.runtime import pocl
from compiler.runtime.programs import build_program

# Each of these names has many overloads, of which a wrong one would compile too.
KERNEL = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__kernel void k(__global float* x, __global double* y, __global int* n, __global half* h) {
  int i = get_global_id(0);
  vstore8(exp(vload8(i, x)) + dot(vload4(i, x), vload4(0, x)) + vload_half(i, h), i, x);
  barrier(CLK_GLOBAL_MEM_FENCE);
  y[i] = max(y[i], 2.0) + convert_double(abs(n[i]));
  atomic_add(n, select(as_int(x[i]), i, isnan(x[i])));
}
"""


@pytest.fixture(scope="module")
def context():
    return cl.Context(next(each for each in cl.get_platforms() if each.name == POCL).get_devices()[:1])


@pytest.mark.filterwarnings("ignore:Pre-build attribute")
def test_pocl_picks_the_same_overloads_from_a_fraction_of_its_header(context):
    def overloads(source, *options):
        """The bitcode of a program that is not linked yet has the mangled name of each function that it calls."""
        [binary] = cl.Program(context, source).compile(["-w", *options]).binaries
        return set(re.findall(rb"_Z\d\w+", binary))

    shortened = pocl.with_own_declarations(KERNEL)
    assert " sinh(" not in shortened and len(shortened) < 100_000
    assert overloads(shortened, pocl.SKIP_HEADER) == (wanted := overloads(KERNEL))
    assert any(b"_cl_expDv8_f" in name for name in wanted)


def test_a_name_that_a_macro_puts_together_is_still_declared(context):
    source = "#define F(a) a##nh\n__kernel void k(__global float* x) { x[0] = F(si)(x[0]); }"
    assert pocl.with_own_declarations(source) is None
    assert build_program(context, "PoCL", source, (), optimises=True).kernel_names == "k"
