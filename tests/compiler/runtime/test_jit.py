import subprocess
import sys
from pathlib import Path

import pytest

# Linux hands out the highest free address. With one page free above a reserve of 4 GB, the first section that the
# linker places lands there, and the next one below the reserve.
CROWDED = """
import ctypes, mmap
import llvmlite.binding as llvm
from tests.support.programs import run

libc, link = ctypes.CDLL(None), llvm.JITLibraryBuilder.link
libc.mmap.restype = ctypes.c_void_p

def reserve(size):
    return libc.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_long(0))

def link_in_a_crowded_process(*arguments):
    start = reserve(2**32)
    while reserve(mmap.PAGESIZE) > start:
        pass
    libc.munmap(ctypes.c_void_p(start + 2**32 - 2 * mmap.PAGESIZE), ctypes.c_size_t(mmap.PAGESIZE))
    return link(*arguments)

llvm.JITLibraryBuilder.link = link_in_a_crowded_process
model = '<ir_version: 10, opset_import: ["" : 21]> main (float16[4] x) => (y) { y = HardSwish(x) }'
print(run(model, target="llvm").report.check.verdict)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on how Linux places mappings")
def test_a_program_loads_where_free_addresses_are_far_apart():
    root = Path(__file__).parents[3]
    child = subprocess.run([sys.executable, "-c", CROWDED], cwd=root, capture_output=True, text=True, check=False)
    assert child.stdout == "matches\n", child.stderr
