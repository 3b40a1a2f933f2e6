"""bfloat16 and the storage types, in programs and in files. ml_dtypes is the judge of each conversion."""

import io
import subprocess
import sys

import numpy as np
import pytest

from compiler.common.arrays import UNNAMED, pack_arrays, unpack_arrays, unpack_given
from compiler.common.number_types import ADDED_FLOATS, ADDED_INTEGERS, ADDED_TYPES, FLOAT8_TYPES
from compiler.compile import compile_request
from compiler.engines.installed import offer
from compiler.execute import execute
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from compiler.reference.compare import differing
from compiler.results.project import unpack_project
from tests.compiler.oracles.relax_calls import GENERATORS, draw_call
from tests.support.exports import make_test
from tests.support.programs import checked_outputs, compiled, function, machine, refusal, stage_text

TARGETS = ["llvm", "opencl"]


def graph(parameters, result):
    declared = ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, (shape, dtype) in parameters.items())
    return f"@R.function\ndef main({declared}):\n    return {result}\n"


def graph_of(inputs, result):
    return graph({name: (array.shape, array.dtype) for name, array in inputs.items()}, result)


def every_value(dtype):
    count = 1 << (16 if dtype == "bfloat16" else 8 if dtype in FLOAT8_TYPES else 4)
    return np.arange(count, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)


def assert_same_numbers(got, wanted):
    """With the signs of zeros, but not those of NaNs."""
    assert got.dtype == wanted.dtype
    with np.errstate(invalid="ignore"):
        got, wanted = (np.where(np.isnan(each), np.nan, each) for each in (got.astype("f4"), wanted.astype("f4")))
    np.testing.assert_array_equal(got.view("u4"), wanted.view("u4"), strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_every_value_is_widened_exactly(target):
    inputs = {f"x_{dtype}": every_value(dtype) for dtype in ADDED_TYPES}
    text = graph_of(inputs, ", ".join(f'R.astype({name}, "float32")' for name in inputs))
    for got, given in zip(checked_outputs(text, inputs, target=target).values(), inputs.values(), strict=True):
        assert_same_numbers(got, given.astype("float32"))


@pytest.mark.parametrize("target", TARGETS)
def test_floats_are_narrowed_to_the_nearest_and_ties_to_even(target):
    """Every tie of every type is among these, with the floats on both sides of it."""
    endings = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], "u4")
    inputs = {"x": (np.arange(1 << 16, dtype="u4")[:, None] << 16 | endings).view("float32").ravel()}
    text = graph_of(inputs, ", ".join(f'R.astype(x, "{dtype}")' for dtype in ADDED_FLOATS))
    for got, dtype in zip(checked_outputs(text, inputs, target=target).values(), ADDED_FLOATS, strict=True):
        has_answer = ~np.isnan(inputs["x"]) if dtype == "float4_e2m1fn" else ...  # it has no NaN
        with np.errstate(all="ignore"):
            assert_same_numbers(got[has_answer], inputs["x"].astype(dtype)[has_answer])


@pytest.mark.parametrize("target", TARGETS)
def test_a_float_saturates_in_four_bits_and_an_integer_wraps(target):
    inputs = {"x": np.float32([-100, -2.5, 7.9, 9, 100, np.nan]), "i": np.int64([-9, -1, 7, 9, 17, 2**40])}
    text = graph_of(inputs, ", ".join(f'R.astype({name}, "{dtype}")' for name in inputs for dtype in ADDED_INTEGERS))
    outputs = [each.tolist() for each in checked_outputs(text, inputs, target=target).values()]
    assert outputs == [[-8, -2, 7, 7, 7, 0], [0, 0, 7, 9, 15, 0], [7, -1, 7, -7, 1, 0], [7, 15, 7, 9, 1, 0]]


@pytest.mark.parametrize("target", TARGETS)
def test_loops_round_after_each_operation_in_vectors_scalars_and_shared_memory(target):
    text = function(
        'A: T.Buffer((64,), "bfloat16"), gain: T.bfloat16, H: T.Buffer((64,), "float16"), '
        'B: T.Buffer((64,), "bfloat16"), C: T.Buffer((64,), "float32")',
        """
        for group in T.thread_binding(1, "blockIdx.x"):
            S = T.alloc_buffer((64,), "bfloat16", scope="shared")
            for t in T.thread_binding(16, "threadIdx.x"):
                for v in T.vectorized(4):
                    S[t * 4 + v] = T.Select(A[t * 4 + v] < 0, -A[t * 4 + v] * gain + T.bfloat16(0.3), gain)
            for t in T.thread_binding(16, "threadIdx.x"):
                for v in T.vectorized(4):
                    B[t * 4 + v] = T.min(T.sqrt(S[63 - t * 4 - v]), T.max_value("bfloat16"))
                    C[t * 4 + v] = A[t * 4 + v] + H[t * 4 + v]
        """,
    )
    x = np.random.default_rng(0).normal(size=64)
    a, h, gain = x.astype("bfloat16"), (x / 99).astype("float16"), np.array(1.7, "bfloat16")
    outputs = checked_outputs(text, {"A": a, "H": h, "gain": np.array(1.7)}, target=target)
    assert_same_numbers(outputs["B"], np.sqrt(np.where(a < 0, -a * gain + np.array(0.3, "bfloat16"), gain))[::-1])
    assert_same_numbers(outputs["C"], a.astype("float32") + h)


@pytest.mark.parametrize("target", TARGETS)
def test_sums_accumulate_in_float32(target):
    """In bfloat16, a sum of ones would stop at 256."""
    inputs = {"x": np.ones((8, 1024), "bfloat16")}
    text = graph_of(inputs, "R.sum(x, 1), R.matmul(x, R.permute_dims(x)), R.nn.softmax(x), R.cumsum(x, 1)")
    total, product, shares, running = checked_outputs(text, inputs, target=target).values()
    assert [set(each.ravel().tolist()) for each in (total, product, shares)] == [{1024}, {1024}, {1 / 1024}]
    assert running[0, -1] == 1024


@pytest.mark.parametrize("profile", ["device", "generic-gpu"])
def test_a_product_gets_tiles_of_float32(profile):
    text = graph({"a": ((64, 256), "bfloat16"), "b": ((256, 128), "bfloat16")}, "R.matmul(a, b)")
    scheduled = stage_text(compiled(text, profile=profile), "ApplyDefaultSchedule")
    tiles = [line for line in scheduled.splitlines() if "alloc_buffer" in line and 'scope="local"' in line]
    assert any('"float32"' in line for line in tiles), scheduled
    checked_outputs(text, profile=profile)


def calls_in_bfloat16(operator, seeds):
    """The drawn calls in float16, with bfloat16 in its place."""
    for call in (draw_call(operator, seed) for seed in seeds):
        if '"float16"' in call.text.replace("'", '"'):
            inputs = {name: x.astype("bfloat16") if x.dtype == "float16" else x for name, x in call.inputs.items()}
            if compiled(call.text, call.inputs, prepare=True, target="llvm").bundle:
                yield call.text.replace("float16", "bfloat16"), inputs


@pytest.mark.long
@pytest.mark.parametrize("operator", GENERATORS)
def test_each_operator_agrees_with_its_meaning_in_bfloat16(operator):
    for text, inputs in calls_in_bfloat16(operator, range(12)):
        checked_outputs(text, inputs, target="llvm")


def test_every_stage_prints_its_constants_and_parses_back():
    text = """
@I.ir_module
class Module:
    I.constant("w", [0.1, -448.0, 0.002], "float8_e4m3fn")
    I.constant("q", [-8, 0, 7], "int4")

    @R.function
    def main(x: R.Tensor((3,), "bfloat16"), at: R.Tensor((3,), "int32")):
        w = R.take(Module.constants["w"], at)
        q = R.take(Module.constants["q"], at)
        return x * R.const(0.1, "bfloat16") + R.astype(w, "bfloat16") + R.astype(q, "bfloat16"), w, q
"""
    inputs = {"x": np.array([1, 2, 3], "bfloat16"), "at": np.int32([2, 0, 1])}
    expected = checked_outputs(text, inputs, target="llvm")
    assert [expected["1"].tolist(), expected["2"].tolist()] == [[2**-9, 0.1015625, -448], [7, -8, 0]]
    compilation = compiled(text)
    for stage in ("InferType", "FuseTIR", "MakePackedAPI"):
        outputs = checked_outputs(stage_text(compilation, stage), inputs)
        for got, wanted in zip(outputs.values(), expected.values(), strict=True):
            assert_same_numbers(got, wanted)


@pytest.mark.parametrize(
    "text",
    [
        graph({"x": ((4,), "float8_e5m2")}, "x + x"),
        graph({"x": ((4,), "float8_e4m3fn")}, "R.cumsum(x)"),
        graph({"x": ((4, 4), "int4")}, "R.matmul(x, x)"),
        function('A: T.Buffer((1,), "float8_e4m3fn")', "A[0] = A[0] * A[0]"),
        function('A: T.Buffer((1,), "float4_e2m1fn")', "A[0] = T.exp(A[0])"),
    ],
)
def test_a_storage_type_has_no_arithmetic(text):
    error = refusal(text)
    assert (error.code, error.line) == ("dtype-mismatch", 3)
    assert "has no arithmetic" in error.message


def test_the_judge_allows_bfloat16_a_few_steps_and_a_storage_type_none():
    assert differing(np.array([1.01, 1.1], "bfloat16"), np.ones(2, "bfloat16")).tolist() == [False, True]
    got, wanted = (np.array([np.nan, each], "float8_e4m3fn") for each in (1.125, 1))
    assert differing(got, wanted).tolist() == [False, True]


@pytest.mark.parametrize("dtype", ADDED_TYPES)
def test_our_files_keep_the_type_for_numpy_too(dtype):
    arrays = {"strided": every_value(dtype).reshape(2, -1).T, "one": np.ones((), dtype), "none": np.ones((0, 2), dtype)}
    for loaded in (unpack_arrays(pack_arrays(arrays)), np.load(io.BytesIO(pack_arrays(arrays)))):
        for name, array in arrays.items():
            assert_same_numbers(loaded[name], array)


def test_inputs_whose_types_numpy_has_lost():
    inputs = {f"x_{dtype}": np.array([1, 2, 4], dtype) for dtype in ADDED_TYPES}
    np.savez_compressed(saved := io.BytesIO(), **inputs)
    text = graph_of(inputs, ", ".join(f'R.astype({name}, "int32")' for name in inputs))
    compilation = compile_request(Run(Submission(text.encode(), Options(target="llvm"), saved.getvalue())), machine())
    outputs = execute(compilation.bundle, compilation.report).outputs
    assert [each.tolist() for each in outputs.values()] == [[1, 2, 4]] * len(inputs)
    np.save(alone := io.BytesIO(), inputs["x_bfloat16"])
    assert_same_numbers(unpack_given(alone.getvalue())[UNNAMED], inputs["x_bfloat16"])


def test_tvm_is_given_these_types_and_gives_them_back(with_tvm):
    offer([with_tvm])
    text = """
@I.ir_module
class Module:
    I.constant("w", shape=(8, 16), dtype="float8_e4m3fn")

    @R.function
    def main(x: R.Tensor((4, 8), "bfloat16")):
        return R.matmul(x, R.astype(Module.constants["w"], "bfloat16")), R.astype(x, "float8_e5m2")
"""
    outputs = checked_outputs(text, engine=with_tvm.name, target="llvm")
    assert [each.dtype.name for each in outputs.values()] == ["bfloat16", "float8_e5m2"]
    assert "int4, as input to TVM" in refusal(text.replace("float8_e4m3fn", "int4"), engine=with_tvm.name).message


def test_an_export_reads_and_judges_each_type(tmp_path):
    inputs = {"x": np.float32([0.3, -1.5, 3, 1e6])}
    text = graph_of(inputs, ", ".join(f'R.astype(x, "{dtype}")' for dtype in ADDED_TYPES))
    unpack_project(compiled(text, inputs, export=True, target="llvm").project, tmp_path)
    assert make_test(tmp_path)[0] == 0
    for answer in tmp_path.glob("data/*.expected.bin"):
        answer.write_bytes(bytes(answer.stat().st_size))
    status, printed = make_test(tmp_path)
    assert status
    for dtype in ADDED_FLOATS:
        assert f"element 0 is {float(inputs['x'][0].astype(dtype)):.17g}, and should be " in printed
    assert "element 1 is -1, and should be 0" in printed


def test_ml_dtypes_is_imported_only_once_a_type_of_its_is_named():
    script = """
import sys, numpy, tasks.roles.compiling, tasks.roles.running, lowerlab.local
assert "ml_dtypes" not in sys.modules
assert numpy.float32([1.001, -2]).astype("bfloat16").tolist() == [1, -2]
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)
