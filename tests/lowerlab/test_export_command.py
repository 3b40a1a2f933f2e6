"""`lowerlab export`, as a user calls it."""

import numpy as np

from tests.support.exports import make_test
from tests.support.jobs import DOUBLE, MISSPELT
from tests.support.processes import lowerlab


def test_export_builds_with_the_given_inputs_and_spares_other_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "double.py").write_text(DOUBLE)
    np.savez("inputs.npz", A=np.arange(64, dtype="float32"))
    done = lowerlab("export", "double.py", "-o", "out", "--inputs", "inputs.npz", "--target", "llvm")
    assert done.returncode == 0, done.stderr
    assert np.fromfile("out/data/B.expected.bin", "float32").tolist() == list(range(0, 128, 2))
    assert make_test("out")[0] == 0

    refused = lowerlab("export", "double.py", "-o", ".")
    assert refused.returncode == 2 and "not an earlier export" in refused.stderr
    (tmp_path / "wrong.py").write_text(MISSPELT)
    assert lowerlab("export", "wrong.py", "-o", "new", "--target", "llvm").returncode == 1
    assert sorted(each.name for each in tmp_path.iterdir()) == ["double.py", "inputs.npz", "out", "wrong.py"]
