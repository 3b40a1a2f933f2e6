import subprocess
import sys

import numpy as np
import pytest

from compiler.reference.compare import judge

NAN, INF = np.nan, np.inf


def judged(outputs, expected, slack=None, reason=""):
    return judge(outputs, expected, slack or {}, reason)


@pytest.mark.parametrize(
    ("dtype", "got", "wanted", "verdict"),
    [
        ("int64", [2**62 + 1], [2**62], "differs"),
        ("bool", [True, False], [True, False], "matches"),
        ("float32", [1.00002, 1e-5], [1, 0], "matches"),
        ("float32", [1.001, 0], [1, 0], "differs"),
        ("float32", [1.001e-20], [1e-20], "differs"),
        ("float64", [1 + 1e-7], [1], "differs"),
        ("float16", [1.002], [1], "matches"),
        ("float32", [NAN, INF, 1], [NAN, INF, 1], "matches"),
        ("float32", [NAN, 1], [1, 1], "differs"),
        ("float32", [1, 1], [NAN, 1], "differs"),
        ("float32", [3e38, 1], [INF, 1], "differs"),
        ("float32", [-INF], [INF], "differs"),
        ("float32", [INF, 2], [INF, 1], "differs"),
        ("float32", [-1e9, -1e9, -1e9, 1, 2.01], [-1e9, -1e9, -1e9, 1, 2], "differs"),
        ("float32", [], [], "matches"),
        ("float32", 2, 3, "differs"),
    ],
)
def test_verdict(dtype, got, wanted, verdict):
    check, (summary,), diagnostics = judged({"Y": np.array(got, dtype)}, {"Y": np.array(wanted, dtype)})
    assert check.verdict == summary.verdict == verdict
    assert [each.code for each in diagnostics] == ["wrong-result"] * (verdict == "differs")


def test_a_mismatch_names_the_first_element_and_points_to_bisecting():
    check, _, (error,) = judged({"Y": np.int8([[1, 2], [-128, 5]])}, {"Y": np.int8([[1, 2], [127, 4]])})
    assert "in 2 of 4 elements. The first is at [1, 0]: it is -128, and should be 127." in error.message
    assert "`--bisect`" in error.fix
    assert check.max_abs_error == 255


def test_the_shape_and_the_type_must_agree():
    assert judged({"Y": np.int32([1])}, {"Y": np.int64([1])})[0].verdict == "differs"
    assert judged({"Y": np.int32([[1]])}, {"Y": np.int32([1])})[0].verdict == "differs"
    assert judged({}, {"Y": np.int32([1])})[0].verdict == "differs"


def test_slack_applies_element_by_element():
    expected, slack = {"Y": np.float32([1, 1])}, {"Y": np.array([0.5, 0])}
    assert judged({"Y": np.float32([1.4, 1])}, expected, slack)[0].verdict == "matches"
    assert judged({"Y": np.float32([1, 1.4])}, expected, slack)[0].verdict == "differs"


def test_an_unchecked_output_is_never_called_right():
    outputs = {"X": np.int32([1]), "Y": np.int32([2])}
    check, summaries, _ = judged(outputs, {"X": np.int32([1])}, reason="Too large.")
    assert (check.verdict, check.reason) == ("skipped", "Too large.")
    assert [summary.verdict for summary in summaries] == ["matches", "skipped"]
    assert judged(outputs, {"X": np.int32([0])}, reason="Too large.")[0].verdict == "differs"


def test_all_nan_earns_a_warning():
    nothing = {"Y": np.full(3, NAN, np.float32)}
    assert [(each.code, each.severity) for each in judged(nothing, nothing)[2]] == [("all-nan", "warning")]


def test_judging_loads_no_ir():
    script = "import sys, compiler.reference.compare; sys.exit('compiler.ir' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
