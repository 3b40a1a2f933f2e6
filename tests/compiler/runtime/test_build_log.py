"""Made-up logs in the forms of other drivers. `test_execute.py` reads a real one."""

import pytest

from compiler.runtime.build_log import explain_build_failure

ORIGINS = [[], ["Conv_0", 12], [13, 20]]


@pytest.mark.parametrize(
    "log",
    [
        "error: /tmp/a b/tempfile_x.cl:2:11: no such thing\nDevice cpu failed to build the program",
        "error: /tmp/x.cl:2:7 <Spelling=/usr/include/renames.h:79:24>: no such thing",
        "<kernel>:3:1: warning: unused\n<kernel>:2:5: error: no such thing\n  x = y;\n      ^\n",
        "opencl-c.h:3:1: error: not ours\n<source>:2:5: fatal error: no such thing",
        "1:2:5: error: no such thing",
        r"C:\Temp\OCL1.cl:2:5: error: no such thing",
        "<kernel>(2): error: no such thing",
        '"/tmp/OCL1.cl", line 2: error: no such thing',
    ],
)
def test_an_error_is_placed_on_the_users_line(log):
    diagnostic = explain_build_failure(log, ORIGINS, "Card")
    assert (diagnostic.line, diagnostic.related, diagnostic.detail) == (12, [], log.strip())
    assert diagnostic.message.endswith("at line 2 of the OpenCL C: no such thing.")


@pytest.mark.parametrize(
    "log",
    [
        "<kernel>:1:1: error: no such thing",
        "<kernel>:99:1: error: no such thing",
        "ptxas application ptx input, line 3; error   : no such thing",
    ],
)
def test_no_line_is_better_than_a_wrong_one(log):
    diagnostic = explain_build_failure(log, ORIGINS, "Card")
    assert diagnostic.line is None
    assert "no such thing" in diagnostic.message


def test_nvidias_shared_memory_limit():
    log = "ptxas error   : Entry function 'tile' uses too much shared data (0x10000 bytes, 0xc000 max)"
    diagnostic = explain_build_failure(log, ORIGINS, "Card")
    assert diagnostic.code == "local-memory-too-large"
    assert "`tile` needs 65,536 bytes" in diagnostic.message
    assert "49,152" in diagnostic.message
