import textwrap

import numpy as np
import pytest

from compiler.reference import kernels

SHARED, GLOBAL = 'T.tvm_storage_sync("shared")', 'T.tvm_storage_sync("global")'


@pytest.fixture(params=["together", "one group at a time"])
def kernel(request, program, monkeypatch):
    """Two groups of four work-items. The body's first line is line 6."""
    if request.param != "together":
        monkeypatch.setattr(kernels, "MAX_LANES", 1)
    head = """
        bx = T.launch_thread("blockIdx.x", 2)
        S = T.alloc_buffer((4,), scope="shared")
        tx = T.launch_thread("threadIdx.x", 4)
    """
    params = "A: T.Buffer((2, 4)), G: T.Buffer((2, 4)), Y: T.Buffer((2, 4))"
    return lambda body: program(params, textwrap.dedent(head) + body.replace("; ", "\n"))


RACES = {
    "read after write": ("S[tx] = A[bx, tx]; Y[bx, tx] = S[3 - tx]", 7, 6),
    "write after read": (f"S[tx] = A[bx, tx]; {SHARED}; Y[bx, tx] = S[0]; S[tx] = 1.0", 9, 8),
    "different values at once": ("Y[bx, 0] = A[bx, tx]", 6, 6),
    "different values in turn": ("if tx == 0: Y[bx, 0] = 1.0; if tx == 2: Y[bx, 0] = 2.0", 7, 6),
    "everyone increments": ("Y[bx, 0] = Y[bx, 0] + 1.0", 6, 6),
    "a barrier of the wrong scope": (f"G[bx, tx] = A[bx, tx]; {SHARED}; Y[bx, tx] = G[bx, 3 - tx]", 8, 6),
    "no barrier orders groups": (f"if bx == 0: G[0, tx] = A[0, tx]; {GLOBAL}; Y[bx, tx] = G[0, tx]", 8, 6),
    "only one group has the barrier": (f"S[tx] = A[bx, tx]; if bx == 0: {SHARED}; Y[bx, tx] = S[0]", 8, 6),
    "one of many readers writes": ("Y[bx, tx] = G[bx, 0]; if tx == 3: G[bx, 0] = 1.0", 7, 6),
    "the next trip refills": (f"for k in range(2):\n S[tx] = A[k, tx]\n {SHARED}\n Y[bx, tx] += S[3 - tx]", 7, 9),
    "a tile declared in the loop": (
        'for k in range(2):\n R = T.alloc_buffer((4,), scope="shared")\n'
        f" R[tx] = A[k, tx]\n {SHARED}\n Y[bx, tx] += R[0]",
        8,
        10,
    ),
    "a reader between two writers": ("if tx % 3 == 0: G[bx, 0] = 1.0; if tx == 1: Y[bx, 0] = G[bx, 0]", 7, 6),
    "all read what two wrote": ("if tx % 3 == 0: G[bx, 0] = 1.0; Y[bx, tx] = G[bx, 0]", 7, 6),
    "vectors overlap": ("if tx < 2: Y[bx, tx:tx + 2] = T.Broadcast(A[bx, tx], 2)", 6, 6),
}

SAFE = {
    "a barrier between": f"S[tx] = A[bx, tx]; {SHARED}; Y[bx, tx] = S[3 - tx]",
    "a global barrier between": f"G[bx, tx] = A[bx, tx]; {GLOBAL}; Y[bx, tx] = G[bx, 3 - tx]",
    "a global barrier covers shared memory": f"S[tx] = A[bx, tx]; {GLOBAL}; Y[bx, tx] = S[3 - tx]",
    "its own element": "S[tx] = A[bx, tx]; S[tx] = S[tx] * 2.0; Y[bx, tx] = S[tx]",
    "the same value": "Y[0, 0] = A[0, 0]",
    "the same NaN": 'Y[0, 0] = T.float32("nan")',
    "each reads what all wrote": "G[0, 0] = A[0, 0]; Y[bx, tx] = G[0, 0]",
    "three in turn write and read": "if tx == 1: G[bx, 0] = 1.0; if tx % 3 == 0: G[bx, 0] = 1.0; "
    "if tx == 1: Y[bx, 0] = G[bx, 0]",
    "padding that is read and dropped": f"if tx < 3: S[tx] = A[bx, tx]; {SHARED}; x = S[tx]; if tx < 3: Y[bx, tx] = x",
}


@pytest.mark.parametrize(("body", "line", "other_line"), RACES.values(), ids=RACES)
def test_race(kernel, body, line, other_line):
    fault = kernel(body).fault()
    assert (fault.code, fault.line, fault.related[0].line) == ("data-race", line, other_line)
    assert kernel(body).fault(check=True) == fault


@pytest.mark.parametrize(
    ("racy", "advice", "followed"),
    [
        (RACES["read after write"][0], f"Put `{SHARED}` between", SAFE["a barrier between"]),
        (
            "G[bx, tx] = G[bx, 3 - tx] + A[bx, tx]",
            f"Read the value into a variable first, then put `{GLOBAL}`",
            f"x = G[bx, 3 - tx]; {GLOBAL}; G[bx, tx] = x + A[bx, tx]",
        ),
        (
            "Y[bx, 0] = Y[bx, 0] + A[bx, tx]",
            "No barrier helps",
            f"S[tx] = A[bx, tx]; {SHARED}; if tx == 0:\n for k in range(4):\n  Y[bx, 0] += S[k]",
        ),
        ("x = Y[bx, 0]; Y[bx, 0] = x + A[bx, tx]", "Give each work-item", "x = Y[bx, tx]; Y[bx, tx] = x + A[bx, tx]"),
        (
            "for k in range(2):\n if tx > k: G[bx, tx] = G[bx, tx] + G[bx, tx - 1]",
            "Read the value into a variable first",
            f"for k in range(2):\n x = G[bx, T.max(tx - 1, 0)]\n {GLOBAL}\n if tx > k: G[bx, tx] += x\n {GLOBAL}",
        ),
        ("Y[bx, 0] = A[bx, tx]", "Give each work-item", "if tx == 0: Y[bx, 0] = A[bx, tx]"),
    ],
)
def test_the_advice_works_when_it_is_followed(kernel, racy, advice, followed):
    assert kernel(racy).fault().fix.startswith(advice)
    assert kernel(followed).expect().diagnostics == []


@pytest.mark.parametrize("body", SAFE.values(), ids=SAFE)
def test_no_race(kernel, body):
    assert kernel(body).expect(check=True).diagnostics == []


def test_a_race_names_the_element_and_both_work_items(kernel):
    fault = kernel("if tx == 1: Y[bx, 2] = 1.0; if bx == 1 and tx == 3: G[0, 0] = Y[1, 2]").fault(check=True)
    assert fault.message.startswith(
        "Data race on `Y[1, 2]`: work-item (blockIdx.x = 1, threadIdx.x = 3) reads it here, "
        "and work-item (blockIdx.x = 1, threadIdx.x = 1) writes it, on line 6."
    )


def test_a_race_is_found_where_the_numbers_come_out_right(kernel):
    refill = kernel(RACES["the next trip refills"][0])
    assert refill.fault({"A": np.zeros((2, 4), np.float32)}, check=True).code == "data-race"


def test_uninitialised_shared_memory_is_an_error_only_on_request(kernel):
    half_filled = kernel(f"if tx < 3: S[tx] = A[bx, tx]; {SHARED}; Y[bx, tx] = S[tx]")
    fault = half_filled.fault(check=True)
    assert (fault.code, fault.severity, fault.line) == ("uninitialized-read", "error", 8)
    assert "`S[3]`, in work-item (blockIdx.x = 0, threadIdx.x = 3)" in fault.message
    assert [each.severity for each in half_filled.expect().diagnostics] == ["warning"]
