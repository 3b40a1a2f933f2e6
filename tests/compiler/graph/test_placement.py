"""Where operators run, and how many copies that takes."""

import numpy as np
import pytest

from tests.support.placement import graph, placement
from tests.support.programs import checked_outputs, compiled, refusal, run, stage_text

FREE, CPU, DEVICE = (f'R.Tensor((3, 5), "float32"{where})' for where in ("", ', "llvm"', ', "opencl"'))
HOST_DOUBLE = """
@T.prim_func
def double(A: T.Buffer((3, 5), "float32"), B: T.Buffer((3, 5), "float32")):
    T.func_attr({"tir.is_host_func": True})
    for i, j in T.grid(3, 5):
        B[i, j] = A[i, j] * T.float32(2)
"""

PLANS = {
    "an annotation spreads forwards": (
        graph(f"x: {CPU}", "a = R.exp(x)\nb = R.tanh(a)\nreturn b"),
        {"a": "llvm", "b": "llvm"},
        [],
    ),
    "a hint spreads backwards and sideways": (
        graph(f"x: {FREE}", "a = R.exp(x)\nb = R.tanh(x)\nreturn R.hint_on_device(a, tvm.cpu()), b"),
        {"a": "llvm", "b": "llvm"},
        [],
    ),
    "on_device lets its reader go elsewhere": (
        graph(f"x: {FREE}", 'a = R.exp(x)\nb = R.tanh(R.on_device(a, "llvm"))\nreturn b'),
        {"a": "llvm", "b": "opencl"},
        ["opencl"],
    ),
    "a value that both sides need is copied once": (
        graph(
            f"x: {FREE}, y: {CPU}, z: {DEVICE}",
            "s = R.exp(x)\na = s + y\nb = s * y\nc = s + z\nreturn a, b, c",
        ),
        {"s": "opencl", "a": "llvm", "b": "llvm", "c": "opencl"},
        ["llvm"],
    ),
    "a copy to where it already is vanishes": (
        graph(f"x: {CPU}", 'a = R.exp(R.to_vdevice(x, "llvm"))\nreturn a'),
        {"a": "llvm"},
        [],
    ),
    "a constant lives on both sides": (
        graph(f"x: {CPU}, y: {DEVICE}", 'c = R.const([1, 2, 3, 4, 5], "float32")\na = x + c\nb = y + c\nreturn a, b'),
        {"a": "llvm", "b": "opencl"},
        [],
    ),
    "one operator on both sides": (
        graph(f"x: {CPU}, y: {DEVICE}", "a = R.exp(x)\nb = R.exp(y)\nreturn a, b"),
        {"a": "llvm", "b": "opencl"},
        [],
    ),
    "a host function has its tensors brought": (
        graph(
            f"x: {DEVICE}",
            f"a = R.exp(x)\nb = R.call_tir(Module.double, (a,), out_sinfo={FREE})\nc = b + x\nreturn c",
            HOST_DOUBLE,
        ),
        {"a": "opencl", "b": "llvm", "c": "opencl"},
        ["llvm", "opencl"],
    ),
    "a callee's signature survives inlining": (
        graph(f"x: {FREE}", "a = R.exp(x)\nreturn Module.f(a)", f"@R.function\ndef f(v: {CPU}):\n    return R.abs(v)"),
        {"a": "llvm", "gv": "llvm"},
        [],
    ),
    "a nested function leaves what follows alone": (
        graph(
            f"x: {DEVICE}",
            f"""
            @R.function
            def inner(v: {FREE}):
                R.func_attr({{"Primitive": True}})
                return v * x
            a = inner(x)
            b = R.abs(R.to_vdevice(a, "llvm"))
            c = R.exp(a)
            return b, c
            """,
        ),
        {"a": "opencl", "b": "llvm", "c": "opencl"},
        ["llvm"],
    ),
    "a flag that only the host reads stays there": (
        graph(f'x: {FREE}, flag: R.Tensor((), "bool")', "if flag:\n    y = R.exp(x)\nelse:\n    y = x\nreturn y"),
        {"y_1": "opencl"},
        [],
    ),
}


@pytest.mark.parametrize(("text", "devices", "copies"), PLANS.values(), ids=PLANS)
def test_each_operator_has_its_device_and_the_copies_are_made(text, devices, copies):
    assert placement(compiled(text)) == (devices, copies)
    report = run(text).report
    assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics
    made = [copy.direction for copy in report.timings.copies if copy.in_run]
    assert made == [{"llvm": "to-host", "opencl": "to-device"}[device] for device in copies]
    assert bool(report.timings.kernels) == ("opencl" in devices.values())


def test_an_operator_on_the_cpu_is_llvm_code_beside_the_kernels():
    sources = compiled(PLANS["on_device lets its reader go elsewhere"][0]).report.sources
    assert "exp" in sources.llvm and "exp" not in sources.opencl
    assert "tanh(" in sources.opencl


def test_a_conflict_shows_the_lines_that_disagree():
    body = "a = R.hint_on_device(x, tvm.cpu())\nb = R.hint_on_device(y, tvm.opencl())\nc = R.exp(b)\nreturn a + c"
    error = refusal(graph(f"x: {FREE}, y: {FREE}", body))
    assert (error.code, error.line) == ("device-conflict", 8)
    assert [each.line for each in error.related] == [5, 6]


def test_a_hint_does_not_move_a_tensor():
    error = refusal(graph(f"x: {DEVICE}", "a = R.exp(x)\nreturn R.hint_on_device(a, tvm.cpu())"))
    assert (error.code, error.line, [each.line for each in error.related]) == ("device-conflict", 6, [4])
    assert "to_vdevice" in error.fix


def test_with_the_llvm_target_everything_runs_on_the_cpu_with_a_note():
    report = run(PLANS["a value that both sides need is copied once"][0], target="llvm").report
    assert (report.check.verdict, [each.code for each in report.diagnostics]) == ("matches", ["device-ignored"])


def test_a_chain_gets_by_with_two_blocks_on_each_device():
    layers = [f"a{n + 1} = R.matmul(a{n}, w)" for n in range(5)]
    layers += ['b0 = R.to_vdevice(a5, "llvm")', *(f"b{n + 1} = R.matmul(b{n}, v)" for n in range(4))]
    square = 'R.Tensor((5, 5), "float32")'
    text = graph(f"a0: {FREE}, w: {square}, v: {square}", "\n".join([*layers, "return b4"]))
    report = run(text).report
    assert report.check.verdict == "matches"
    uses = {use.device: (use.peak_bytes, use.peak_bytes_without_reuse) for use in report.memory}
    assert uses == {"opencl": (120, 300), "llvm": (120, 240)}


def test_memory_under_a_view_is_not_reused_while_the_view_is_read():
    body = """
    t = R.matmul(x, w)
    view = R.reshape(t, (5, -1))
    a = R.matmul(R.matmul(R.matmul(t, w), w), w)
    return R.matmul(view, a)
    """
    text = graph('x: R.Tensor(("n", 5), "float32"), w: R.Tensor((5, 5), "float32")', body)
    x, w = np.random.default_rng(0).random((3, 5), "float32"), np.eye(5, k=1, dtype="float32") + 1
    wanted = (x @ w).reshape(5, 3) @ (x @ w @ w @ w @ w)
    np.testing.assert_allclose(checked_outputs(text, {"x": x, "w": w})["0"], wanted, rtol=1e-5)
    compilation = compiled(text)
    assert "data=block.data" in stage_text(compilation, "PlanMemory")
    assert [(use.peak_bytes, use.peak_bytes_without_reuse) for use in compilation.report.memory] == [
        ("n * 60", "n * 80")
    ]
