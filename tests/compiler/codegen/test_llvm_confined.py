"""Target strings are tried out in another process, which has to work inside a job's sandbox too."""

import json
import subprocess
import sys

import pytest

PROGRAM = """
@T.prim_func
def main(A: T.Buffer((8,), "float32")):
    for i in range(8):
        A[i] = T.sqrt(T.abs(A[i]))
"""


@pytest.mark.parametrize(
    ("target", "code"), [("llvm -mtriple=riscv64-linux-gnu", "foreign-host"), ("llvm -mcpu=pentium9", "unknown-target")]
)
def test_the_command_explains_a_target_that_it_cannot_run(target, code, tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLAB_HOME", str(tmp_path / "home"))
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "lowerlab", "run", tmp_path / "program.py", "--target", target, "--json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    report = json.loads(finished.stdout)
    assert (finished.returncode, report["diagnostics"][0]["code"]) == (1, code)
    assert ("fsqrt.s" in report["sources"]["assembly"]) == (code == "foreign-host")
