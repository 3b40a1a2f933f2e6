import numpy as np
import pytest

from compiler.reference import expect, races
from compiler.reference.compare import differing


def accepts(expectation, key, output):
    expected = expectation.expected[key]
    return not differing(np.asarray(output, expected.dtype), expected, expectation.slack.by_output.get(key)).any()


def test_each_axis_is_checked_even_inside_the_allocation(program):
    fault = program("A: T.Buffer((3, 4)), B: T.Buffer((4,))", "for j in range(4):\n B[j] = A[0, j + 1]").fault()
    assert (fault.code, fault.line) == ("out-of-bounds", 4)
    assert fault.message == "This reads `A` at index 4 on axis 1, whose size is 4, when `j` = 3."


def test_a_window_may_not_hang_over_its_buffer(program):
    fault = program(
        "A: T.Buffer((5,))",
        """
        for t in range(2):
            with T.block("tile"):
                vt = T.axis.spatial(2, t)
                part = T.match_buffer(A[vt * 3:vt * 3 + 3], (3,))
                for i in range(3):
                    part[i] = 1.0
        """,
    ).fault()
    assert "writes `A` (through `part`) at index 5" in fault.message


def test_a_fault_says_when_seeded_data_had_a_part(program):
    gather = program(
        'A: T.Buffer((4,)), I: T.Buffer((9,), "int32"), B: T.Buffer((9,))',
        "for i in range(9):\n B[i] = A[I[i] * I[i] + 4]",
    )
    assert "drawn from the seed (`I`)" in gather.fault().message
    assert "seed" not in gather.fault({"I": np.zeros(9, np.int32)}).message


def test_a_failed_assertion_gives_its_message(program):
    fault = program("n: T.int32, Y: T.Buffer((1,))", 'assert n > 3, "n is small"\nY[0] = 1.0').fault({"n": 2})
    assert (fault.code, fault.line) == ("assertion-failed", 3)
    assert "n is small" in fault.message


@pytest.mark.parametrize(
    ("dtype", "use"),
    [("float32", "t[1] * 0.0"), ("float32", "T.Select(t[1] < -1.0, 1.0, 0.0)"), ("int32", "t[1] & 1")],
)
def test_an_output_made_from_uninitialised_memory_has_no_expected_value(program, dtype, use):
    expectation = program(
        f'X: T.Buffer((1,), "{dtype}"), Y: T.Buffer((1,), "{dtype}")',
        f"""
        t = T.alloc_buffer((3,), "{dtype}")
        t[0] = t[2]
        X[0] = 1
        Y[0] = {use}
        """,
    ).expect()
    (warning,) = expectation.diagnostics
    assert (warning.code, warning.severity, warning.line) == ("uninitialized-read", "warning", 6)
    assert list(expectation.expected) == ["X"]
    assert "`Y`" in expectation.unchecked_reason


def test_a_sum_without_an_init_is_uninitialised(program):
    expectation = program(
        "A: T.Buffer((40,)), Y: T.Buffer((1,))",
        "t = T.alloc_buffer((1,))\nfor k in range(40):\n t[0] += A[k]\nY[0] = t[0]",
    ).expect()
    assert [(each.code, each.line) for each in expectation.diagnostics] == [("uninitialized-read", 5)]


def test_running_out_of_time_is_said(program, monkeypatch):
    monkeypatch.setattr(expect, "TOTAL_SECONDS", -1)
    fill = program(
        "A: T.Buffer((9,))", 'for i in T.thread_binding(9, thread="threadIdx.x"):\n for _ in range(2):\n  A[i] = 1.0'
    )
    assert fill.expect(check=True).diagnostics == []
    expectation = fill.expect()
    assert [each.fix_options for each in expectation.diagnostics] == [{"check": True}] * 2
    assert expectation.expected == {}
    assert "limit" in expectation.unchecked_reason
    assert [(each.code, each.severity) for each in expectation.diagnostics] == [("check-skipped", "warning")] * 2
    assert list(expectation.values) == ["A"]


def test_a_race_check_that_is_skipped_says_so(program, monkeypatch):
    monkeypatch.setattr(races, "MAX_WATCHED_ELEMENTS", 8 // races.THOROUGH_FACTOR)
    fill = program("A: T.Buffer((9,))", 'i = T.launch_thread("threadIdx.x", 9)\nA[i] = 1.0')
    expectation = fill.expect(check=True)
    assert list(expectation.expected) == ["A"]
    assert "races did not finish" in expectation.diagnostics[0].message


@pytest.fixture
def total(program):
    return program("A: T.Buffer((4096,)), S: T.Buffer(())", "for k in range(4096):\n S[()] += A[k]")


@pytest.mark.parametrize("seed", range(10))
def test_a_reordered_sum_that_cancels_is_accepted(total, seed):
    half = np.random.default_rng(seed).standard_normal(2048, np.float32) * 100
    terms = np.concatenate([half, -half[::-1]])
    expectation = total.expect({"A": terms})
    assert accepts(expectation, "S", np.cumsum(terms[::-1])[-1])
    assert accepts(expectation, "S", np.cumsum(terms.reshape(32, -1).T)[-1])
    assert not accepts(expectation, "S", 1.0)


def test_a_sum_that_lacks_one_term_is_refused(total):
    expectation = total.expect()
    assert not accepts(expectation, "S", expectation.expected["S"] - 0.05)


def test_an_argmax_may_pick_a_near_equal_but_not_a_later_equal(program):
    argmax = program(
        'A: T.Buffer((2, 3)), Y: T.Buffer((2,), "int32")',
        """
        for i, k in T.grid(2, 3):
            if T.exp(A[i, k]) > T.exp(A[i, Y[i]]):
                Y[i] = k
        """,
    )
    top = np.float32(0.7)
    expectation = argmax.expect({"A": np.float32([[top, 0.1, top + 2e-7], [top, 0.1, top]])})
    assert accepts(expectation, "Y", [2, 0])
    assert accepts(expectation, "Y", [0, 0])
    assert not accepts(expectation, "Y", [1, 0])
    assert not accepts(expectation, "Y", [2, 2])


def test_rounding_a_half_the_wrong_way_is_not_excused(program):
    rounding = program("A: T.Buffer((2,)), Y: T.Buffer((2,))", "for i in range(2):\n Y[i] = T.nearbyint(A[i])")
    assert not accepts(rounding.expect({"A": np.float32([0.5, 2.5])}), "Y", [1, 3])


def test_an_output_computed_in_halves_gets_their_tolerance(program):
    widened = program(
        "A: T.Buffer((8,)), Y: T.Buffer((8,))", 'for i in range(8):\n Y[i] = T.exp(T.Cast("float16", A[i]))'
    )
    expectation = widened.expect()
    assert accepts(expectation, "Y", expectation.expected["Y"] * 1.001)
    assert not accepts(expectation, "Y", expectation.expected["Y"] * 1.1)
