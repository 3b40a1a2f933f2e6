"""Passes say what they declined and why. Each reason has a program that earns it, and a near miss that does not."""

import pytest

from compiler.compile import compile_request
from compiler.job.options import Options
from compiler.job.profiles import GENERIC_GPU
from compiler.job.requests import Run, Tune
from compiler.job.submission import Submission
from compiler.job.tuning import TuningRecord, device_key
from compiler.tuning.extract import find_tasks
from tests.support.graphs import graph_text
from tests.support.programs import function, machine

CPU = GENERIC_GPU.replace(kind="cpu", vector_width=8, local_memory_bytes=256 * 1024)
SQUARES = "x: f32[4, 4], w: f32[4, 4]"
PLACED = 'x: R.Tensor((4,), "float32", "opencl"), c: R.Tensor((), "bool", "opencl")'


def stage(name, text, profile=GENERIC_GPU, **options):
    here = machine()
    there = here.replace(device=here.device.replace(profile=profile, libraries=["clblast"]))
    compilation = compile_request(Run(Submission(text.encode(), Options(**options)), is_judged=False), there)
    assert compilation.bundle, compilation.report.diagnostics
    return next(each for each in compilation.trace.stages if each.name == name)


def assert_said_only_of_the_first(name, text, first, second, remark, **options):
    """`text` has a gap, `@@`, which is filled in two ways."""
    said, unsaid = (stage(name, text.replace("@@", each), **options) for each in (first, second))
    places = [place for each, place in zip(said.remarks, said.remark_places, strict=True) if remark in each]
    assert places, said.remarks
    assert all(place.declined and place.origin for place in places)
    assert not [each for each in unsaid.remarks if remark in each]


def graph(parameters, body, others=""):
    """Sizes may be a gap too."""
    return graph_text(parameters.replace("@@", "987654"), body, others).replace("987654", "@@")


def with_loops(store):
    loops = f"""
    @T.prim_func
    def own(A: T.Buffer((4, 4)), B: T.Buffer((4, 4))):
        for i, j in T.grid(4, 4):
            {store}
    """
    return graph(SQUARES, "y = R.call_tir(Module.own, (x,), f32[4, 4])\nreturn -y", loops)


FUSION = {
    "both `a` and `b` need it": (graph(SQUARES, "y = R.exp(x)\na = -y\nb = R.abs(@@)\nreturn a, b"), "y", "x"),
    "another reduction, `b`": (graph(SQUARES, "a = @@\nb = w @ w\nreturn a + b"), "x @ w", "x * w"),
    "`z` does not take its elements one for one": (
        graph(SQUARES, "y = x @ w\nz = @@(y)\nreturn z"),
        "R.permute_dims",
        "R.exp",
    ),
    "`own` reads other elements of `B` while it writes them": (
        with_loops("B[i, j] = A[i, j] + T.if_then_else(j > 0, @@[i, j - 1], 0.0)"),
        "B",
        "A",
    ),
    "`own` computes where it writes in `B`": (with_loops("B[i, @@] = A[i, j]"), "3 - j", "j"),
    "is full, with 16 calls": (graph(SQUARES, "@@"), "R.tanh(" * 17 + "x" + ")" * 17, "R.tanh(" * 16 + "x" + ")" * 16),
    "`y` is written to memory: it is copied to another device, as `z`": (
        graph(SQUARES, 'y = R.exp(x)\nz = R.to_vdevice(y, "@@")\nreturn -z'),
        "llvm",
        "opencl",
    ),
}


@pytest.mark.parametrize("remark", FUSION)
def test_fusion(remark):
    assert_said_only_of_the_first("FuseOps", *FUSION[remark], remark)


ON_DEVICE = graph(PLACED, 'y = R.on_device(R.exp(x), "opencl")\nz = R.on_device(-y, "@@")\nreturn z')
PLACEMENT = {
    "is computed on the CPU: line 6 puts": (ON_DEVICE, "llvm", "opencl"),
    "has to be copied to the CPU: it is on OpenCL (line 4 puts `x` there), but": (ON_DEVICE, "llvm", "opencl"),
    "`c` has to be copied to the CPU: it is on OpenCL (line 4 puts `c` there), but only the host can choose": (
        graph(PLACED.replace('"bool", "opencl"', '"bool", "@@"'), "if c:\n    y = -x\nelse:\n    y = x + x\nreturn y"),
        "opencl",
        "llvm",
    ),
    "`y` needs no copy: `x` is on OpenCL already": (
        graph(PLACED, 'y = R.to_vdevice(x, "@@")\nreturn -y'),
        "opencl",
        "llvm",
    ),
}


@pytest.mark.parametrize("remark", PLACEMENT)
def test_placement(remark):
    assert_said_only_of_the_first("PlanDevices", *PLACEMENT[remark], remark)


OFFLOAD = {
    "`y` is not given to `clblast`: no pattern fits this `multiply`": (
        graph(SQUARES, "y = x @@ w\nreturn y"),
        "*",
        "@",
    ),
    "`clblast.matmul`, but `x` is float16": (graph('x: R.Tensor((4, 4), "@@")', "x @ x"), "float16", "float32"),
    "`w` has rank 3": (graph("x: f32[4, 4], w: f32[2, 4, 4]", "@@"), "x @ w", "w @ x"),
    "`clblast.matmul_bias`, but `y` is read more than once": (
        graph(SQUARES, "y = x @ w\nz = y + w\nreturn z, @@"),
        "y",
        "-x",
    ),
    "the bias gives `z` another shape": (
        graph("x: f32[1, 4], w: f32[4, 4], b: f32[@@, 4]", "z = x @ w + b\nreturn z"),
        "3",
        "1",
    ),
    "`t` is not the transpose of a matrix": (
        graph(SQUARES, "t = R.permute_dims(w, @@)\nreturn x @ t"),
        "[0, 1]",
        "[1, 0]",
    ),
}


@pytest.mark.parametrize("remark", OFFLOAD)
def test_offload(remark):
    assert_said_only_of_the_first("MergeComposite", *OFFLOAD[remark], remark, offload="clblast")


def test_a_region_says_where_it_ends():
    text, remark = (
        graph(SQUARES, "y = x @ w\nz = y @@ w\nreturn z"),
        "ends at `y`: `z` reads it, and is not computed by",
    )
    assert_said_only_of_the_first("PartitionGraph", text, "*", "@", remark, offload="clblast")


def test_a_composite_says_what_the_library_cannot_compute():
    composite = f"""
    @R.function(private=True)
    def product({SQUARES}):
        R.func_attr({{"Composite": "clblast.matmul"}})
        y = x @@ w
        return y
    """
    text, remark = graph(SQUARES, "Module.product(x, w)", composite), "for `y`, no pattern fits this `multiply`"
    assert_said_only_of_the_first("AnnotateTarget", text, "*", "@", remark, offload="clblast")


def loops(body):
    return function("A: T.Buffer((8, 8)), B: T.Buffer((8, 8))", body)


WIDE = "x: f32[128, 128]"
SCHEDULING = {
    "it has 16,383 points, and below 16,384": (CPU, graph("x: f32[@@]", "-x"), "16383", "16384"),
    "is not vectorised: it chooses between values": (CPU, graph(WIDE, "@@"), "R.where(x > 0, x, -x)", "-x"),
    "is not vectorised: int8 gets no vectors": (CPU, graph('x: R.Tensor((128, 128), "@@")', "-x"), "int8", "int32"),
    "not transposed through tiles: a side of `x` has 15": (
        GENERIC_GPU,
        graph("x: f32[2048, @@]", "R.permute_dims(x)"),
        "15",
        "16",
    ),
    "not computed row by row: its rows have 15 elements": (
        GENERIC_GPU,
        graph("x: f32[2048, @@]", "R.sum(x, axis=1)"),
        "15",
        "16",
    ),
    "not tiled in shared memory: it does not combine one element from each of two buffers": (
        GENERIC_GPU,
        graph("x: f32[1, 8, 32, 32], w: f32[8, 8, 3, 3]", "@@"),
        "R.nn.max_pool2d(x, [3, 3])",
        "R.nn.conv2d(x, w)",
    ),
    "not computed in register tiles: int8 gets no vectors": (
        CPU,
        graph('x: R.Tensor((128, 128), "@@")', "R.max(x, axis=0)"),
        "int8",
        "int32",
    ),
    "is stored, and not computed where it is read: 2 places read it": (
        CPU,
        graph(SQUARES, "y = R.exp(x)\nreturn R.permute_dims(y) + @@"),
        "y",
        "w",
    ),
    "does not join the kernel of the reduction before it": (CPU, graph(SQUARES, "@@"), "R.nn.softmax(x)", "-(x @ w)"),
    "`k` stays serial: it reduces into": (CPU, graph(SQUARES, "x @@ w"), "@", "*"),
    "`j` stays serial: it is not alone inside `i`": (
        CPU,
        loops("for i in range(8):\n    @@\n    for j in range(8):\n        B[i, j] = A[i, j]"),
        "B[i, 0] = 0.0",
        "",
    ),
    "a single work-item runs all of `i`": (CPU, loops("for i in range(8):\n    B[0, @@] = A[0, i]"), "0", "i"),
    "gets no threads, tiles or vectors: it runs on the CPU": (
        CPU,
        graph('x: R.Tensor((4,), "float32", "@@")', "-x"),
        "llvm",
        "opencl",
    ),
}


@pytest.mark.parametrize("remark", SCHEDULING)
def test_the_default_schedule(remark):
    profile, *case = SCHEDULING[remark]
    assert_said_only_of_the_first("ApplyDefaultSchedule", *case, remark, profile=profile)


def test_a_temporary_that_a_rule_inlines_later_is_not_said_to_be_stored():
    text = graph("x: f32[64, 256]", "R.nn.softmax(x)")
    on_cpu, on_gpu = (" ".join(stage("ApplyDefaultSchedule", text, each).remarks) for each in (CPU, GENERIC_GPU))
    assert "`powers` is stored" in on_cpu and "is stored" not in on_gpu


def test_tuning_records_say_why_a_kernel_keeps_its_default():
    text, options = graph("a: f32[32, 48], b: f32[48, 64]", "a @ b"), Options(profile="generic-gpu")
    (task,) = find_tasks(Tune(Submission(text.encode(), options)), machine())[1]
    here = device_key(machine(), Options())  # `stage` gives the device itself that profile
    good = TuningRecord(kind="verdict", kernel=task.kernel, device=here, choice=task.choices[0])

    def said(**changes):
        return " ".join(stage("ApplyTuningRecords", text, records=good.replace(**changes).as_line()).remarks)

    assert "keeps its default" not in said()
    assert "the search found nothing faster" in said(choice=None)
    assert "its search was never finished" in said(kind="trial")
    assert "its records are for `other`" in said(device="other")
    assert "no record is for a kernel with these loops" in said(kernel="another")
