"""Offload to CLBlast. Its first call in a process builds for seconds, so one test makes all the real calls."""

import json

import numpy as np
import pytest

from compiler.compile import compile_request
from compiler.frontends.tvmscript.module import parse_module
from compiler.job.options import Options
from compiler.job.requests import Compile
from compiler.job.submission import Submission
from compiler.reference.evaluate import evaluate
from compiler.reference.inputs import draw_inputs
from compiler.results.project import unpack_project
from examples import PROGRAMS
from tasks.data_folder import cache_folder
from tests.support.exports import make_test
from tests.support.graphs import assert_same_outputs
from tests.support.placement import graph, placement
from tests.support.processes import lowerlab
from tests.support.programs import compiled, function, machine, refusal, run, stage_text

MLP = (PROGRAMS / "mlp.py").read_text()
STAGES = ["MergeComposite", "AnnotateTarget", "PartitionGraph", "RunCodegen", "AOTLowerMain", "MakePackedAPI"]


def tensors(dtype="float32", **shapes):
    return ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in shapes.items())


SQUARES = tensors(x=(4, 4), w=(4, 4), b=(4,))
SYMBOLIC = graph(tensors(x=("n", "k"), w=("k", 3)), "return R.matmul(x, w)")
BRANCHES = "if c:\n    y = R.add(R.matmul(x, w), b)\nelse:\n    y = R.matmul(w, x)\nreturn y"
WITH_CONSTANT = 'R.add(R.matmul(x, w), R.const([1, 2, 3, 4], "float32"))'
ON_BOTH_DEVICES = """
y = R.to_vdevice(Module.region(x, w, b), "llvm")
return Module.region(y, y, R.to_vdevice(b, "llvm"))
"""


def region(body, library="clblast", call="return Module.region(x, w, b)"):
    above = f"""
@R.function(private=True)
def dense({SQUARES}):
    R.func_attr({{"Composite": "clblast.matmul_bias"}})
    return {body}
@R.function(private=True)
def region({SQUARES}):
    R.func_attr({{"Codegen": "{library}"}})
    return Module.dense(x, w, b)
"""
    return graph(SQUARES, call, above)


# Each with the number of library calls in its code.
PROGRAMS_AND_CALLS = {
    "mlp": (MLP, 2),
    "linear": (graph(tensors(x=(2, 3, 5), w=(4, 5), b=(4,)), "return R.linear(x, w, b)"), 1),
    "transposed": (graph(tensors(x=(3, 5), w=(4, 5), b=(3, 1)), "return R.add(b, R.matmul(x, R.permute_dims(w)))"), 1),
    "only-the-library": (graph(SQUARES, "return R.matmul(x, w)"), 1),
    "not-swapped": (graph(SQUARES, "return R.matmul(x, R.permute_dims(w, axes=[0, 1]))"), 1),
    "vector": (graph(tensors(x=(5,), w=(5, 4)), 'return R.add(R.matmul(x, w), R.const(2, "float32"))'), 1),
    "bias-is-larger": (graph(tensors(x=(1, 5), w=(5, 4), b=(3, 4)), "return R.add(R.matmul(x, w), b)"), 1),
    "product-is-needed": (graph(SQUARES, "y = R.matmul(x, w)\nreturn (y, R.add(y, b))"), 1),
    "chain": (graph(SQUARES, "y = R.add(R.matmul(x, w), b)\nreturn R.add(R.matmul(y, y), y)"), 2),
    "product-as-bias": (graph(SQUARES, "return R.add(R.matmul(x, w), R.matmul(w, x))"), 2),
    "would-be-a-cycle": (graph(SQUARES, "y = R.matmul(x, w)\nreturn R.linear(y, R.nn.relu(y))"), 2),
    "branches": (graph(f'{SQUARES}, c: R.Tensor((), "bool")', BRANCHES), 2),
    "symbolic": (SYMBOLIC, 1),
    "nothing-to-sum": (graph(tensors(x=(3, 0), w=(0, 4)), "return R.matmul(x, w)"), 1),
    "no-rows": (graph(tensors(x=(0, 3), w=(3, 4), b=(4,)), "return R.add(R.matmul(x, w), b)"), 1),
    "batched-weight": (graph(tensors(x=(2, 3, 4), w=(2, 4, 5)), "return R.matmul(x, w)"), 0),
    "integers": (graph(tensors("int32", x=(3, 4), w=(4, 5)), "return R.matmul(x, w)"), 0),
    "on-the-cpu": (graph(SQUARES, "return R.add(R.matmul(R.hint_on_device(x, R.device(1, 0)), w), b)"), 0),
    "pasted": (region("R.add(R.matmul(x, w), b)"), 1),
    "pasted-with-a-constant": (region(WITH_CONSTANT), 1),
    "on-both-devices": (region(WITH_CONSTANT, call=ON_BOTH_DEVICES), 1),
    "name-lies": (region("R.subtract(R.matmul(x, w), b)"), 0),
    "pasted-identity": (region("x"), 0),
    "absent-library": (region("R.add(R.matmul(x, w), b)", "clml"), 0),
}


def library_calls(report):
    return report.sources.llvm.count("; call clblast.gemm")


@pytest.mark.parametrize("name", PROGRAMS_AND_CALLS)
def test_what_is_offloaded_and_that_each_stage_means_the_same(name):
    text, calls = PROGRAMS_AND_CALLS[name]
    compilation, source = compiled(text, offload="clblast"), parse_module(text)
    assert compilation.report.status == "ok", compilation.report.diagnostics
    assert library_calls(compilation.report) == calls
    inputs, _ = draw_inputs(source, {}, Options())
    for stage in STAGES[:4]:
        assert_same_outputs(evaluate(parse_module(stage_text(compilation, stage)), inputs), evaluate(source, inputs))
    for stage in STAGES[2:]:
        assert library_calls(compiled(stage_text(compilation, stage)).report) == calls


@pytest.mark.long
def test_clblast_really_runs():
    report = run(MLP, offload="clblast", dim={"n": 32}).report
    assert (report.status, report.check.verdict, report.libraries) == ("ok", "matches", ["clblast"])
    calls = [kernel for kernel in report.timings.kernels if kernel.name == "clblast.gemm"]
    assert [(each.lines[0], each.ms > 0) for each in calls] == [(16, True), (19, True)]
    assert " * " not in "".join(line for line in report.sources.opencl.splitlines() if "w1" in line or "w2" in line)
    for name in ("linear", "no-rows"):
        assert run(PROGRAMS_AND_CALLS[name][0], offload="clblast").report.check.verdict == "matches", name
    empty = {"x": np.zeros((2, 0), "float32"), "w": np.zeros((0, 3), "float32")}
    assert run(SYMBOLIC, empty, offload="clblast").outputs["0"].tolist() == [[0] * 3] * 2


@pytest.mark.long
@pytest.mark.parametrize("name", PROGRAMS_AND_CALLS)
def test_every_program_runs(name):
    report = run(PROGRAMS_AND_CALLS[name][0], offload="clblast", check=True).report
    assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics


@pytest.mark.long
def test_it_runs_in_the_confined_child_and_is_built_for_only_the_first():
    builds = []
    for seed in range(2):
        report = json.loads(lowerlab("run", "-", "--json", "--offload", "clblast", "--seed", seed, input=MLP).stdout)
        assert report["check"]["verdict"] == "matches"
        assert "clblast.gemm" in [kernel["name"] for kernel in report["timings"]["kernels"]]
        builds.append({each.stat().st_ino for each in cache_folder().glob("libraries/*")})  # a new build is a new file
    assert builds[0] == builds[1] != set() or "PoCL" not in report["device"]["driver"]


@pytest.mark.long
@pytest.mark.parametrize("name", ["mlp", "transposed", "nothing-to-sum", "product-as-bias", "only-the-library"])
def test_an_export_calls_it_from_c(name, tmp_path):
    """This needs CLBlast's header."""
    unpack_project(compiled(PROGRAMS_AND_CALLS[name][0], offload="clblast", export=True).project, tmp_path)
    assert "CLBlastSgemm" in (tmp_path / "libraries.c").read_text()
    status, output = make_test(tmp_path)
    assert status == 0, output


@pytest.mark.parametrize(("name", "regions"), [("chain", 1), ("would-be-a-cycle", 2), ("branches", 2)])
def test_neighbours_share_a_region(name, regions):
    text = stage_text(compiled(PROGRAMS_AND_CALLS[name][0], offload="clblast"), "PartitionGraph")
    assert text.count('"Codegen"') == regions


def test_a_region_on_the_cpu_stays_there():
    compilation = compiled(PROGRAMS_AND_CALLS["on-the-cpu"][0], offload="clblast")
    assert set(placement(compilation)[0].values()) == {"llvm"}
    assert "__kernel" not in compilation.report.sources.opencl


def test_a_worker_without_the_library_uses_our_kernels():
    lacking = machine().replace(device=machine().device.replace(libraries=[]))
    report = compile_request(Compile(Submission(MLP.encode(), Options(offload="clblast"))), lacking).report
    (note,) = report.diagnostics
    assert (report.status, note.code, note.severity, library_calls(report)) == ("ok", "missing-library", "note", 0)
    assert "lowerlab setup" in note.fix


@pytest.mark.parametrize(("library", "options"), [("clml", {}), ("clblast", {"target": "llvm"})])
def test_a_region_that_no_library_can_run_is_ours(library, options):
    report = run(region("R.add(R.matmul(x, w), b)", library), **options).report
    assert (report.check.verdict, report.libraries) == ("matches", [])
    assert [(each.code, each.severity) for each in report.diagnostics] == [("missing-library", "note")]


def test_a_region_may_be_the_entry():
    assert library_calls(compiled(PROGRAMS_AND_CALLS["pasted"][0], entry="region").report) == 1
    assert run(PROGRAMS_AND_CALLS["absent-library"][0], entry="region").report.check.verdict == "matches"


def test_adding_to_unwritten_memory_is_noticed():
    body = """
        D = T.alloc_buffer((2, 4), "float32")
        T.call_library("clblast", "gemm", A, B, D, 2, 4, 3, 0, {})
        for i, j in T.grid(2, 4):
            C[i, j] = D[i, j]
    """
    for accumulate, codes in enumerate([[], ["uninitialized-read"]]):
        report = compiled(function(BUFFERS, body.format(accumulate)), prepare=True).report
        assert [each.code for each in report.diagnostics] == codes


def test_an_unknown_library_is_refused():
    assert "clblast" in refusal(MLP, offload="cublas").fix


BUFFERS = 'A: T.Buffer((2, 3), "float32"), B: T.Buffer((3, 4), "float32"), C: T.Buffer((2, 4), "float32")'


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ('"libc", "system", A', "undefined-name"),
        ("A", "undefined-name"),
        ('"clblast", "gemm", A, B, C', "syntax"),
        ('"clblast", "gemm", A, 1, C, 2, 4, 3, 0, 0', "dtype-mismatch"),
        ('"clblast", "gemm", A, B, C, 2, 5, 3, 0, 0', "shape-mismatch"),
        ('"clblast", "gemm", B, B, B, 2, 2, 2, 0, 0', "data-race"),
    ],
)
def test_a_pasted_call_is_checked(arguments, code):
    found = refusal(function(BUFFERS, f"T.call_library({arguments})"))
    assert (found.code, found.line) == (code, 3)


def test_a_pasted_call_needs_the_device_and_the_host():
    call = 'T.call_library("clblast", "gemm", A, B, C, 2, 4, 3, 0, 0)'
    assert refusal(function(BUFFERS, call), target="llvm").code == "device-conflict"
    in_kernel = f'for i in T.thread_binding(2, thread="threadIdx.x"):\n    {call}'
    assert refusal(function(BUFFERS, in_kernel)).code == "unsupported"


def test_symbolic_sizes_are_checked_against_the_buffers():
    text = function(f"{BUFFERS}, m: T.int64", 'T.call_library("clblast", "gemm", A, B, C, m, 4, 3, 0, 0)')
    (found, *_) = run(text, {"m": np.array(3)}).report.diagnostics
    assert (found.code, found.line) == ("out-of-bounds", 3)
