"""Building an exported project as its user would."""

import os
import shutil
import subprocess
from functools import cache

import pytest

STRICT = "CFLAGS=-std=c99 -O1 -Wall -Wextra -Wpedantic -Werror"


@cache
def _missing_tool():
    if absent := [tool for tool in ("cc", "make") if not shutil.which(tool)]:
        return " and ".join(absent)
    probe = b"#include <CL/cl.h>\nint main(void) { return 0; }"
    built = subprocess.run(["cc", "-xc", "-", "-lOpenCL", "-o", os.devnull], input=probe, capture_output=True)
    return "OpenCL's headers or loader" if built.returncode else ""


def make_test(folder):
    """The exit status of `make test`, and all that it printed."""
    if missing := _missing_tool():
        message = f"Exports cannot be built without {missing}. On Debian, install gcc, make and ocl-icd-opencl-dev."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    done = subprocess.run(["make", "-sC", folder, "test", STRICT], capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout + done.stderr
