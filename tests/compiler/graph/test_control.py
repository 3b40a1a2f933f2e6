"""Choices, checks, casts and the host functions that they need."""

import numpy as np
import pytest

from compiler.execute import execute
from tests.support.placement import graph
from tests.support.programs import checked_outputs, compiled, refusal, run, stage_text

VECTOR = 'x: R.Tensor(("n",), "float32")'
BY_LENGTH = graph(
    VECTOR, "n = T.int64()\nif n % 4 == 0 and n > 4:\n    y = R.exp(x)\nelse:\n    y = R.tanh(x)\nreturn y"
)
CHECKED = graph(VECTOR, 'R.assert_op(R.min(x) > 0.0, format="x must be positive")\nreturn R.sqrt(x)')


def scalar_function(attributes="", body="return n > 2"):
    return f"@T.prim_func\ndef is_long(n: T.int64) -> T.bool:\n    T.func_attr({{{attributes}}})\n    {body}"


def choosing_with(function):
    return graph(VECTOR, "n = T.int64()\nif Module.is_long(n):\n    y = -x\nelse:\n    y = x\nreturn y", function)


@pytest.mark.parametrize(("length", "kernel"), [(8, "exp_kernel"), (4, "tanh_kernel"), (9, "tanh_kernel")])
def test_only_the_chosen_branch_launches(length, kernel):
    report = run(BY_LENGTH, dim={"n": length}).report
    assert (report.check.verdict, [each.name for each in report.timings.kernels]) == ("matches", [kernel])


def test_a_condition_on_sizes_becomes_a_host_function_that_no_schedule_touches():
    compilation = compiled(BY_LENGTH)
    wanted = 'def compute_symbolic_expr(n: T.int64) -> T.bool:\n        T.func_attr({"target": T.target("llvm"), '
    assert wanted + '"tir.is_host_func": True})\n        return ' in stage_text(compilation, "ApplyDefaultSchedule")
    assert "compute_symbolic_expr" not in compilation.report.sources.opencl


@pytest.mark.parametrize(
    "function",
    [
        scalar_function('"tir.is_host_func": True, "target": T.target("opencl")'),
        scalar_function('"target": T.target("opencl", host="llvm")'),
        scalar_function(body='for i in T.thread_binding(1, thread="threadIdx.x"):\n        T.ret(n > 2)'),
    ],
)
def test_a_scalar_function_cannot_be_forced_onto_the_device(function):
    assert refusal(choosing_with(function)).code == "host-function-on-device"


@pytest.mark.parametrize(("length", "sign"), [(1, -1), (2, 1), (3, -1)])
def test_a_host_function_may_return_early(length, sign):
    text = choosing_with(scalar_function(body="if n == 1:\n        return True\n    return n > 2"))
    assert checked_outputs(text, {"x": np.ones(length, "float32")})["0"].tolist() == [sign] * length


def test_the_entry_may_be_a_scalar_function():
    assert checked_outputs(scalar_function(), {"n": np.int64(3)})["0"].item() is True


@pytest.mark.parametrize("flags", [(True, True), (True, False), (False, True)])
def test_nested_choices_of_tuples_views_constants_and_outer_values(flags):
    body = """
    t = R.exp(x)
    if p:
        if q:
            r = (R.reshape(t * t, (3, 2)), t, R.const(1, "int32"))
        else:
            u = t + x
            r = (R.reshape(u, (3, 2)), u, R.const(2, "int32"))
    else:
        r = (R.const([[1, 2], [3, 4], [5, 6]], "float32"), x, R.const(3, "int32"))
    return r[0], r[1] + t, r[2]
    """
    text = graph('x: R.Tensor((6,), "float32"), p: R.Prim("bool"), q: R.Tensor((), "bool")', body)
    outputs = checked_outputs(text, dict(zip("pq", map(np.bool_, flags), strict=True)))
    assert outputs["2"] == {(True, True): 1, (True, False): 2}.get(flags, 3)


@pytest.mark.parametrize(
    ("branches", "code"),
    [
        ("if p:\n    y = x", "syntax"),
        ("if p:\n    y = x\nelse:\n    z = x", "syntax"),
        ('if p:\n    y = x\nelse:\n    y = R.astype(x, "int32")', "dtype-mismatch"),
        ("if p:\n    y = x\nelse:\n    y = R.stack((x, x))", "unsupported"),
        ("if x > 0.0:\n    y = x\nelse:\n    y = x", "shape-mismatch"),
        ("if R.sum(x):\n    y = x\nelse:\n    y = x", "dtype-mismatch"),
    ],
)
def test_a_faulty_choice_is_refused_at_its_line(branches, code):
    error = refusal(graph(f'{VECTOR}, p: R.Prim("bool")', f"{branches}\nreturn y"))
    assert (error.code, error.line) == (code, 5)


def test_a_check_that_holds_is_kept_and_passes():
    assert checked_outputs(CHECKED, {"x": np.array([4, 9], "float32")})["0"].tolist() == [2, 3]
    assert "x must be positive" in compiled(CHECKED).report.sources.llvm


def test_a_failing_check_is_reported_by_the_reference_and_by_the_host_program():
    bad = np.array([4, -9], "float32")
    compilation = compiled(CHECKED, {"x": abs(bad)}, prepare=True)
    compilation.bundle.values["x"] = bad
    for report in (run(CHECKED, {"x": bad}).report, execute(compilation.bundle, compilation.report).report):
        error = report.diagnostics[0]
        assert (error.code, error.line) == ("assertion-failed", 5)
        assert "x must be positive" in error.message


def test_a_cast_names_new_sizes_and_checks_old_ones():
    body = """
    n, k = T.int64(), T.int64()
    both = R.match_cast(R.concat((x, x)), R.Tensor((k,), "float32"))
    same = R.match_cast(y, R.Tensor((k,), "float32"))
    return R.reshape(both + same, (k // 2, 2))
    """
    text = graph(f'{VECTOR}, y: R.Tensor(("m",), "float32")', body)
    assert checked_outputs(text, dim={"n": 3, "m": 6})["0"].shape == (3, 2)
    error = run(text, dim={"n": 3, "m": 5}).report.diagnostics[0]
    assert (error.code, error.line) == ("shape-mismatch", 7)
    assert "y.shape[0] must be n * 2" in compiled(text).report.sources.llvm


def test_a_nested_function_may_read_tensors_and_sizes_from_around_it():
    body = """
    n = T.int64()
    @R.function
    def shifted(v: R.Tensor((), "float32")):
        return R.astype(R.arange(n * 2), "float32") + v * scale
    return shifted(R.sum(x))
    """
    text = graph(f'{VECTOR}, scale: R.Tensor((), "float32")', body)
    assert checked_outputs(text, {"x": np.ones(2, "float32"), "scale": np.float32(5)})["0"].tolist() == [10, 11, 12, 13]
