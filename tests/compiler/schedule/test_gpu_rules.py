"""What the default rules' kernels ask of a real GPU's memories and registers."""

import re

import numpy as np
import pytest

from compiler.compile import compile_request
from compiler.job.options import Options
from compiler.job.requests import Compile
from compiler.job.submission import Submission
from examples.workloads import WORKLOADS, build
from tests.support.programs import compiled, function, machine, run, stage_text
from tests.support.rule_programs import graph

PARTS = ["nvidia-h100", "amd-rx6800", "nvidia-rtx3090", "amd-mi210"]
QUICK = {("matmul1024", "amd-rx6800"), ("conv3x3", "nvidia-h100"), ("transpose", "amd-mi210"), ("softmax", "amd-mi210")}
WITH_GAPS = {"lenet", "resnet18"}  # their poolings leave gaps, and so do short rows


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        pytest.param(name, profile, marks=[pytest.mark.long] * ((name, profile) not in QUICK))
        for name in WORKLOADS
        for profile in PARTS
    ],
)
def test_a_workload_has_no_spill_no_conflict_and_no_scattered_access(name, profile, gpu_tools):
    request = Compile(Submission(build(name).SerializeToString(), Options(profile=profile)))
    report = compile_request(request, machine(), gpu_tools=gpu_tools).report
    assert {(each.spill_bytes, each.stack_bytes) for each in report.kernel_resources} == {(0, 0)}
    verdicts = {access.verdict for kernel in report.memory_behaviour.kernels for access in kernel.accesses}
    assert verdicts <= {"coalesced", "conflict-free", "unaligned", *["scattered"] * (name in WITH_GAPS)}
    assert "unaligned" not in verdicts or not re.match("matmul|softmax|transpose|conv", name)
    for kernel in report.memory_behaviour.kernels if profile != "amd-mi210" else ():  # few tiles fill its warps of 64
        assert "conv" not in kernel.name or "scattered" not in {access.verdict for access in kernel.accesses}


@pytest.mark.parametrize(("side", "options"), [(14, "[1], [0]"), (28, "[2], [1]"), (20, "[1], [2], [2]")])
def test_a_window_needs_all_that_it_fetches_whatever_its_stride_and_padding(side, options):
    text = graph({"x": (3, 16, side, side)}, {"w": (64, 16, 3, 3)}, f"R.nn.conv2d(x, w, {options})")
    report = run(text, profile="nvidia-h100").report
    assert report.check.verdict == "matches"
    *staging, result = report.memory_behaviour.kernels[0].accesses
    assert {each.verdict for each in staging} == {"coalesced", "conflict-free"}
    assert result.verdict in ("coalesced", "unaligned")  # a row of 14 can begin and end inside a transaction


def product(rows, steps, columns):
    return graph({"a": (rows, steps), "b": (steps, columns)}, {}, "a @ b")


def test_a_products_main_loop_fetches_vectors_ahead_and_has_one_barrier():
    source = compiled(product(2048, 512, 2048), profile="nvidia-h100").report.sources.opencl
    main_loop = source[source.index("#pragma unroll 1") :]
    assert main_loop.count("barrier(") == 1
    assert main_loop.index("(__global const float4*)") < main_loop.index("barrier(")


def test_only_a_thin_product_is_split_and_by_the_size_of_the_gpu():
    def kernels(text, profile):
        return compiled(text, profile=profile).report.sources.opencl.count("__kernel")

    middling = product(512, 2048, 512)
    assert [kernels(middling, "nvidia-h100"), kernels(middling, "generic-gpu")] == [2, 1]
    assert kernels(product(2048, 2048, 2048), "nvidia-h100") == 1


def test_a_convolution_stores_neither_its_padding_nor_its_windows():
    text = graph({"x": (8, 8, 32, 32), "w": (32, 8, 3, 3)}, {}, "R.nn.conv2d(x, w, padding=[1])")
    (kernel,) = compiled(text, profile="generic-gpu").report.memory_behaviour.kernels
    assert len({each.buffer for each in kernel.accesses if each.space == "global"}) == 3


@pytest.mark.parametrize("name", ["InjectDoubleBuffer", "PackConstants"])
def test_a_product_is_right_without(name):
    text = graph({"x": (20, 150)}, {"w": (21, 150)}, "R.linear(x, w)")
    assert run(text, profile="nvidia-h100", disable_pass=[name]).report.check.verdict == "matches"


def test_a_double_buffered_stage_parses_back_and_runs_on_a_processor_too():
    compilation = compiled(product(40, 200, 36), profile="nvidia-h100")
    for name, loop in (("ApplyDefaultSchedule", "T.double_buffered("), ("InjectDoubleBuffer", "T.pragma_nounroll(")):
        assert loop in (text := stage_text(compilation, name))
        assert run(text, profile="nvidia-h100").report.check.verdict == "matches"
    as_written = stage_text(compilation, "ApplyDefaultSchedule").partition("\n")[2]
    on_processor = as_written.replace('T.target("opencl", host="llvm")', 'T.target("llvm")')
    assert run(on_processor, target="llvm").report.check.verdict == "matches"


@pytest.mark.parametrize("slabs", [0, 1, 2, 5])
def test_a_loop_of_any_length_can_be_double_buffered(slabs):
    body = """
        tx = T.launch_thread("threadIdx.x", 8)
        total = T.alloc_buffer((1,), scope="local")
        total[0] = 0.0
        for k in T.double_buffered(n):
            tile = T.alloc_buffer((8,), scope="shared")
            tile[tx] = A[k * 8 + tx]
            total[0] = total[0] * 0.5 + tile[7 - tx]
        B[tx] = total[0]
    """
    text = function('A: T.Buffer((40,), "float32"), B: T.Buffer((8,), "float32"), n: T.int32', body)
    report = run(text, {"n": np.int32(slabs)}).report
    assert (report.check.verdict, report.sources.opencl.count("tile_next[0]")) == ("matches", 2)
