"""Each launch site's operations and bytes, against counts made by hand."""

import numpy as np
import pytest

from tests.support.placement import graph
from tests.support.programs import compiled, function, run, stage_text

VECTORS = 'A: T.Buffer((100,), "float32"), B: T.Buffer((100,), "float32")'
INDEXED = f'{VECTORS}, N: T.Buffer((100,), "int32")'
THREADS = 'i = T.launch_thread("threadIdx.x", 10)\n'

KERNELS = {
    "a guard cuts the last group short": (
        'b = T.launch_thread("blockIdx.x", 4)\nt = T.launch_thread("threadIdx.x", 32)\n'
        "if b * 32 + t < 100:\n    B[b * 32 + t] = T.exp(A[b * 32 + t]) * 2.0",
        (200, 800),
    ),
    "an element that is read twice counts once": (THREADS + "B[i] = A[i] + A[i + 1] + A[i + 2]", (20, 4 * (12 + 10))),
    "gaps are not counted": (THREADS + "B[i * 7] = A[99 - i * 3] - A[i * i]", (10, 4 * (19 + 10))),
    "each lane counts": (THREADS + "for j in T.vectorized(4):\n    B[i * 8 + j] = A[i * 4 + j] * A[j]", (40, 320)),
    "a triangle, updated in place": (THREADS + "for j in range(i):\n    B[i] = B[i] + A[i * 10 + j]", (45, 4 * 63)),
    "each branch has its own iterations": (
        THREADS + "if i % 3 == 0:\n    B[i] = A[i // 2] + 1.0\nelse:\n    B[i] = T.max(A[50] * A[51], 0.0)",
        (4 + 6 * 2, 4 * (4 + 2 + 10)),
    ),
    "padding is not read": (THREADS + "B[i] = T.if_then_else(2 <= i and i < 7, A[i - 2] * 3.0, 0.0)", (5, 4 * 15)),
    "a select on data counts both sides": (THREADS + "B[i] = T.Select(A[i] > 0.0, A[i] + 1.0, A[i] * 3.0)", (20, 80)),
    "a gather's bytes are unknown": (THREADS + "B[i] = A[N[i] % 100] * 3.0", (10, None)),
    "a bound from data": (THREADS + "for j in range(N[i] % 4):\n    B[i] = B[i] + A[j]", (None, None)),
    "a branch on data": (THREADS + "if A[i] > 0.0:\n    B[i] = A[i] * 3.0", (None, None)),
    "a while": (THREADS + "B[i] = 1.0\nwhile B[i] < 9.0:\n    B[i] = B[i] * 3.0", (None, None)),
}


def kernels(text, inputs=None, **options):
    report = run(text, inputs, **options).report
    assert report.status == "ok", report.diagnostics
    return report.timings.kernels


@pytest.mark.parametrize(("body", "expected"), KERNELS.values(), ids=KERNELS)
def test_counts(body, expected):
    [kernel] = kernels(function(INDEXED, body))
    assert (kernel.flops, kernel.bytes) == expected
    rates = [None if count is None else count / kernel.ms / 1e6 for count in expected]
    assert [kernel.gflops, kernel.gigabytes_per_second] == rates


def test_each_launch_is_counted_with_its_own_arguments():
    body = 'for step in range(1, 5):\n    for i in T.thread_binding(step * 10, thread="blockIdx.x"):\n'
    [kernel] = kernels(function(VECTORS, body + "        B[i] = B[i] + A[step]"))
    assert (kernel.launches, kernel.flops, kernel.bytes) == (4, 100, 4 * (200 + 4))


@pytest.mark.parametrize(
    "options", [{}, {"profile": "generic-gpu"}, pytest.param({"offload": "clblast"}, marks=pytest.mark.long)], ids=str
)
def test_a_matrix_product_that_needs_no_padding_counts_the_same_however_it_is_tiled(options):
    text = graph('x: R.Tensor((96, 32), "float32"), w: R.Tensor((32, 96), "float32")', "return R.matmul(x, w)")
    product = kernels(text, **options)[-1]
    assert (product.flops, product.bytes) == (2 * 96 * 32 * 96, 4 * (2 * 96 * 32 + 96 * 96))


def test_symbolic_sizes_take_the_values_of_the_run_and_a_buffer_passed_twice_counts_once():
    text = graph('x: R.Tensor(("n", 3), "float32")', "return R.add(x, x)")
    [kernel] = kernels(text, {"x": np.ones((1001, 3), "float32")})
    assert (kernel.flops, kernel.bytes) == (3003, 8 * 3003)


def test_a_copy_from_a_shared_block_keeps_its_tensors_name():
    body = 'a = R.nn.softmax(x)\nb = R.nn.softmax(a)\nc = R.nn.softmax(b)\nd = R.to_vdevice(c, "llvm")\nreturn R.exp(d)'
    text = graph('x: R.Tensor((3, 5), "float32", "opencl")', body)
    compilation = compiled(text)
    assert 'T.copy(d, block, 15, tensor="c")' in stage_text(compilation, "LowerMatchBuffer")
    for program in (text, stage_text(compilation, "PlanMemory"), stage_text(compilation, "MakePackedAPI")):
        assert [copy.name for copy in run(program).report.timings.copies if copy.in_run] == ["c"]
