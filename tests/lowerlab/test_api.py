import re
from pathlib import Path

import numpy as np
import pytest

import lowerlab
from tests.support.jobs import DOUBLE, MISSPELT, error_of


def test_run_takes_text_and_arrays():
    values = np.linspace(-1, 1, 64, dtype="float32")
    result = lowerlab.run(DOUBLE, {"A": values})
    np.testing.assert_array_equal(result.outputs["B"], values * 2)
    assert result.report.device.name in repr(result) and "matches" in repr(result)


@pytest.mark.parametrize("kind", [str, Path])
def test_compile_takes_a_path_and_options(tmp_path, kind):
    file = tmp_path / "my program.py"
    file.write_text(DOUBLE)
    result = lowerlab.compile(kind(file), profile="generic-gpu")
    assert (result.report.status, result.report.profile, result.outputs) == ("ok", "generic-gpu", {})
    assert "def double(" in result.trace.text(0)


def test_a_fault_in_the_program_is_reported_not_raised():
    assert error_of(lowerlab.run(MISSPELT, target="llvm").report).code == "undefined-name"


@pytest.mark.parametrize(
    ("program", "options", "error", "words"),
    [
        ("absent.py", {}, FileNotFoundError, "absent"),
        (DOUBLE, {"sead": 1}, ValueError, "sead"),
        (3, {}, TypeError, "int"),
    ],
)
def test_a_fault_in_the_call_is_raised(program, options, error, words):
    with pytest.raises(error, match=re.escape(words)):
        lowerlab.run(program, **options)
