"""The default schedule's rules: which one a nest gets, and that it is right at awkward sizes on any device."""

from random import Random

import pytest

from compiler.compile import compile_request
from compiler.execute import execute
from compiler.job.options import Options
from compiler.job.profiles import GENERIC_GPU
from compiler.job.requests import Run
from compiler.job.submission import Submission
from tests.support.programs import compiled, machine, stage_text
from tests.support.rule_programs import CASES, TILES, graph, random_program

CPU = {"kind": "cpu", "name": "a processor", "local_memory_bytes": 256 * 1024}
PROFILES = {
    "sse": GENERIC_GPU.replace(**CPU, vector_width=4),
    "avx2": GENERIC_GPU.replace(**CPU, vector_width=8),
    "avx512": GENERIC_GPU.replace(**CPU, vector_width=16),
    "gpu": GENERIC_GPU,
}


def compile_for(profile, text, **options):
    here = machine()
    there = here.replace(device=here.device.replace(profile=PROFILES[profile]))
    return compile_request(Run(Submission(text.encode(), Options(repeat=1, **options))), there)


def remarks(compilation, name="ApplyDefaultSchedule"):
    return " ".join(next(stage.remarks for stage in compilation.trace.stages if stage.name == name))


def assert_right(compilation):
    assert compilation.bundle, compilation.report.diagnostics
    report = execute(compilation.bundle, compilation.report).report
    assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics
    assert {each.severity for each in report.diagnostics} <= {"note"}


@pytest.mark.parametrize(
    "profile", ["avx2", "gpu", *(pytest.param(each, marks=pytest.mark.long) for each in ("sse", "avx512"))]
)
@pytest.mark.parametrize("name", CASES)
def test_a_nest_gets_its_rule_and_stays_right(name, profile):
    text, on_cpu, on_gpu = CASES[name]
    compilation = compile_for(profile, text, dim={"n": 37} if '"n"' in text else {})
    assert (on_gpu if profile == "gpu" else on_cpu) in remarks(compilation)
    assert_right(compilation)


@pytest.mark.parametrize("name", CASES)
def test_the_target_llvm_gets_the_rules_for_a_cpu_and_threads(name):
    text, on_cpu, _ = CASES[name]
    compilation = compiled(text, prepare=True, target="llvm", dim={"n": 37} if '"n"' in text else {})
    assert (TILES if name == "small image" else on_cpu) in remarks(compilation)
    assert "@runtime.parallel_for" in compilation.report.sources.llvm or name in ("symbolic depth", "thin product")
    assert_right(compilation)


@pytest.mark.parametrize("size", [0, 1, 6])
@pytest.mark.parametrize("name", ["symbolic batch", "symbolic row", "symbolic depth"])
def test_a_symbolic_size_may_be_smaller_than_a_tile(name, size):
    assert_right(compile_for("avx2", CASES[name][0], dim={"n": size}))


@pytest.mark.parametrize("name", ["primes", "small image", "matrix and vector"])
def test_a_ragged_tile_has_no_guard_while_it_is_summed(name):
    text = stage_text(compile_for("avx2", CASES[name][0]), "ApplyDefaultSchedule")
    update = text.split('_update"):')[1].split("T.block(")[0]
    assert "T.min(" in update and "T.where" not in update


@pytest.mark.parametrize("profile", PROFILES)
def test_an_epilogue_of_two_steps_joins_a_product_with_a_symbolic_batch(profile):
    """The batch's axis has 64 bits and the others have 32, and inlining must leave no cast between them."""
    assert compile_for(profile, CASES["symbolic batch"][0]).report.sources.opencl.count("__kernel") == 1


def test_a_small_nest_keeps_the_plain_schedule():
    assert remarks(compile_for("avx2", graph({"a": (8, 8), "b": (8, 8)}, {}, "a @ b"))).count("register tiles") == 0


def test_tiles_follow_the_vector_width():
    text = graph({"a": (96, 64), "b": (64, 192)}, {}, "a @ b")
    for profile, vector in (("sse", "float4"), ("avx2", "float8"), ("avx512", "float16")):
        assert f"({vector}*)" in compile_for(profile, text).report.sources.opencl


def test_constant_weights_are_packed_once_and_inputs_on_every_run():
    constant = compile_for("avx2", graph({"x": (24, 64)}, {"w": (48, 64)}, "R.linear(x, w)"))
    variable = compile_for("avx2", graph({"x": (384, 256), "w": (192, 256)}, {}, "R.linear(x, w)"))
    assert 'I.constant("w_packed"' in stage_text(constant, "PackConstants")
    assert [each.report.sources.opencl.count("__kernel") for each in (constant, variable)] == [1, 2]
    assert_right(variable)


def test_without_packing_at_compile_time_a_kernel_does_it():
    compilation = compile_for("avx2", CASES["convolution"][0], disable_pass=["PackConstants"])
    assert_right(compilation)


def test_a_rules_trace_is_a_schedule_that_a_user_could_write():
    text = graph({"a": (50, 64), "b": (64, 70)}, {}, "a @ b")
    steps = next(stage.steps for stage in compiled(text, profile="generic-gpu").trace.stages if stage.steps)
    assert {"pad_einsum", "cache_read", "compute_at", "bind"} <= {
        step.call.split("sch.")[1].split("(")[0] for step in steps
    }


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.long] * (seed >= 4)) for seed in range(400)])
def test_random_operators_of_random_sizes(seed):
    random = Random(seed)
    text, sizes = random_program(random)
    print(text, sizes)
    assert_right(compile_for(random.choice(list(PROFILES)), text, dim=sizes, check=seed % 4 == 3))
