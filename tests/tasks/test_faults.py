import signal

import pytest

from tasks import faults
from tasks.sandbox.child import ChildTimedOut, Died, OutOfMemory
from tasks.settings import Settings

SETTINGS = Settings(run_seconds=7, compile_seconds=9, memory_mb=1234, file_mb=5)


@pytest.mark.parametrize(
    ("stop", "step", "code", "words"),
    [
        (ChildTimedOut(), "build", "limit-exceeded", "being built: it reached the run time limit of 7 s"),
        (OutOfMemory(), "run", "limit-exceeded", "memory limit of 1,234 MB"),
        (Died(-signal.SIGXFSZ, ""), "build", "limit-exceeded", "file size limit of 5 MB"),
        (Died(-signal.SIGABRT, ""), "build", "crashed", "driver or LLVM crashed with an abort (SIGABRT)"),
        (Died(-signal.SIGSEGV, ""), "time", "crashed", "program crashed with a segmentation fault"),
        (Died(-signal.SIGKILL, ""), "run", "crashed", "was killed"),
        (Died(1, "Traceback"), "run", "internal", "lowerlab's own process"),
    ],
)
def test_a_stopped_run(stop, step, code, words):
    diagnostic = faults.execution_stopped(stop, step, SETTINGS)
    assert (diagnostic.code, words in diagnostic.message, bool(diagnostic.fix)) == (code, True, True)


def test_a_crash_while_compiling_is_our_bug_and_names_the_pass():
    diagnostic = faults.compilation_stopped(Died(-signal.SIGSEGV, ""), "Simplify", SETTINGS)
    assert (diagnostic.code, diagnostic.pass_name) == ("internal", "Simplify")
