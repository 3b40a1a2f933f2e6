"""What a whole job says under the default options: no comfort about a race, and no alarm about rounding."""

import numpy as np
import pytest

from compiler.disputes import with_whole_slack
from compiler.execute import execute
from compiler.reference import expect, races
from compiler.reference.compare import differing
from compiler.results.bundle import Bundle
from tests.support.jobs import with_statement
from tests.support.programs import compiled, function, run

LAST = function(
    'A: T.Buffer((64,), "float32"), S: T.Buffer((1,), "float32")',
    'for t in T.thread_binding(64, thread="threadIdx.x"):\n    S[0] = A[t]',
)
HISTOGRAM = function(
    'A: T.Buffer((64,), "int32"), H: T.Buffer((4,), "int32")',
    'for t in T.thread_binding(64, thread="threadIdx.x"):\n    H[A[t] % 4] = H[A[t] % 4] + 1',
)


@pytest.mark.parametrize("target", ["opencl", "llvm"])
@pytest.mark.parametrize("text", [LAST, HISTOGRAM], ids=["last", "histogram"])
def test_a_race_is_found_unasked_and_the_passes_are_still_shown(text, target):
    report = run(text, target=target).report
    assert (report.status, report.diagnostics[0].code, report.diagnostics[0].line) == ("rejected", "data-race", 4)
    assert report.sources.llvm and "tvm_storage_sync" not in report.diagnostics[0].fix


def test_seeded_indices_do_not_hide_the_race_of_a_sparse_histogram():
    sparse = HISTOGRAM.replace("(4,)", "(100000,)").replace(" % 4", "")
    assert run(sparse).report.diagnostics[0].code == "data-race"
    assert run(sparse.replace("= H[A[t]] + 1", "= t")).report.check.verdict == "matches"


ROUNDED_IN_LOOPS = function(
    'X: T.Buffer((1,), "float32"), Y: T.Buffer((1,), "float32")',
    "for i in range(1):\n    Y[i] = T.floor(T.exp(X[i]) * 1000.0)",
)
ROUNDED_IN_A_GRAPH = """@R.function
def main(X: R.Tensor((1,), "float32")):
    return R.floor(R.multiply(R.exp(X), R.const(1000.0)))
"""


@pytest.mark.parametrize(("text", "key"), [(ROUNDED_IN_LOOPS, "Y"), (ROUNDED_IN_A_GRAPH, "0")], ids=["loops", "graph"])
def test_a_function_that_devices_only_approximate_raises_no_alarm(text, key):
    """Near 0, nudging the argument does not move the result."""
    bundle = with_whole_slack(compiled(text, {"X": np.float32([-0.0050125667])}, prepare=True).bundle)
    for value, is_wrong in ((994, False), (995, False), (990, True)):
        assert differing(np.float32([value]), bundle.expected[key], bundle.slack.get(key)).any() == is_wrong


def test_the_verdict_says_when_the_search_for_races_was_cut_short(monkeypatch):
    monkeypatch.setattr(races, "MAX_WATCHED_ELEMENTS", 0)
    check = run(LAST.replace("S[0] = A[t]", "S[0] = A[0]")).report.check
    assert check.verdict == "matches" and "the search for races did not finish" in check.reason


def test_the_option_lifts_the_budget(monkeypatch):
    monkeypatch.setattr(expect, "TOTAL_SECONDS", -1)
    report = compiled(LAST, prepare=True).report
    assert report.caveats == ["the search for races did not finish"]
    assert compiled(LAST, prepare=True, **report.diagnostics[-1].fix_options).report.diagnostics[0].code == "data-race"


# The terms of each sum cancel, and the device adds them in another order than the reference does.
CANCELLING = """
@R.function
def main(x: R.Tensor((16, 4096), "float32")):
    return R.sum(R.multiply(x, Module.constants["scale"]), axis=[1])

I.constant("scale", shape=(4096,), dtype="float32")
"""
HALF = np.random.default_rng(0).standard_normal((16, 2048), np.float32) * 1000
DATA = {"x": np.concatenate([HALF, -HALF[:, ::-1]], axis=1), "scale": np.ones(4096, "float32")}


@pytest.fixture
def cancelling():
    compilation = compiled(CANCELLING, DATA, prepare=True)
    return Bundle.from_bytes(compilation.bundle.to_bytes()), compilation.report


def test_a_disputed_output_is_judged_after_the_run(cancelling):
    bundle, report = cancelling
    assert execute(bundle, report).report.check.verdict == "matches"
    without = Bundle(bundle.program.replace(original=None), bundle.values, bundle.expected, bundle.slack)
    assert execute(without, report).report.check.verdict == "differs"


def test_a_wrong_output_is_still_wrong_then():
    double = function(
        'A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")', "for i in range(8):\n B[i] = A[i] * 2"
    )
    compilation = compiled(double, prepare=True)
    assert compilation.bundle.program.original
    assert execute(with_statement(compilation.bundle, "return;"), compilation.report).report.status == "wrong"


def test_without_time_for_that_the_output_is_not_judged(cancelling):
    report = execute(*cancelling, timeline_within=0.0).report
    assert (report.status, report.check.verdict, report.outputs[0].verdict) == ("ok", "skipped", "skipped")
    assert "Whether rounding explains that is not known" in report.check.reason


def test_bisecting_blames_no_pass_for_rounding():
    assert compiled(CANCELLING, DATA, prepare=True, bisect=True).report.check.first_wrong_pass is None


def test_no_element_of_a_long_output_is_left_without_its_allowance():
    x = np.random.default_rng(0).standard_normal(200_000, np.float32)
    bundle = with_whole_slack(compiled(ROUNDED_IN_A_GRAPH.replace("(1,)", "(200000,)"), {"X": x}, prepare=True).bundle)
    for units in (-3, 3):  # that OpenCL allows `exp` to be off by
        got = np.floor((np.exp(x).view("int32") + units).view("float32") * np.float32(1000))
        assert (got != bundle.expected["0"]).sum() > 50
        assert not differing(got, bundle.expected["0"], bundle.slack["0"]).any()
