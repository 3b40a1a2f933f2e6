"""Scatters, scans and selections as kernels: their steps keep their order, and their rows still run side by side."""

import numpy as np
import pytest

from tests.support.graphs import graph_text, refusal
from tests.support.programs import checked_outputs, compiled, run, stage_text

PARAMETERS = "x: f32[40, 9], i: i64[40, 30], u: f32[40, 30], j: i32[300, 1], v: f32[300, 9], one: f32[40, 1]"
CALLS = [
    "R.scatter_elements(x, i, u, axis=1)",
    "R.scatter_nd(x, j, v, 'add')",
    "R.cumsum(x, 0, exclusive=True)",
    "R.topk(i, 7, ret_type='indices')",
]


@pytest.mark.parametrize("target", ["opencl", "llvm"])
def test_kernels_match_the_reference_on_seeded_indices(target):
    others = ["R.exp(R.scatter_elements(one, R.zeros_like(i), -u, axis=1))", "R.gather_nd(x, j)", "R.topk(v, 2, 0)"]
    checked_outputs(graph_text(PARAMETERS, ", ".join(CALLS + others)), target=target)


@pytest.mark.parametrize("call", CALLS)
def test_independent_rows_get_work_items_of_their_own(call):
    text = stage_text(compiled(graph_text(PARAMETERS, call)), "ApplyDefaultSchedule")
    assert text.count('thread="blockIdx.x"') == 2


def test_an_index_outside_its_axis_is_reported():
    text = graph_text("x: f32[3], i: i64[1]", "R.scatter_elements(x, i, R.ones((1,), 'float32'))")
    assert run(text, {"i": np.array([3])}).report.diagnostics[0].code == "out-of-bounds"


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("R.gather_elements(x, i, axis=0)", "shape-mismatch"),
        ("R.gather_nd(x, i)", "shape-mismatch"),
        ("R.scatter_nd(x, j, u)", "shape-mismatch"),
        ("R.scatter_nd(x, j, v, 'mean')", "bad-attribute"),
        ("R.topk(x, 10)", "shape-mismatch"),
        ("R.einsum((x, u), 'ij,ij')", "shape-mismatch"),
        ("R.einsum([one], 'ii')", "shape-mismatch"),
        ("R.einsum([x], 'ij->ii')", "bad-attribute"),
        ("R.einsum([x], 'i.j')", "bad-attribute"),
        ("R.bitcast(x, 'int8')", "bad-attribute"),
    ],
)
def test_calls_that_do_not_fit_are_refused(call, code):
    assert refusal(PARAMETERS, call).code == code
