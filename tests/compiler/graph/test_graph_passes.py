"""The graph passes: what they group, share and copy, and that no stage changes a result."""

import random

import numpy as np
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.common.limits import Limits
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.graph import CallGraph, CallLoops
from compiler.ir.stmt import Allocate, CallFunction, View
from compiler.ir.visit import find
from compiler.passes.graph.aot_lower_main import lower_main
from compiler.passes.graph.dead_code_elimination import eliminate_dead_code
from compiler.passes.graph.fuse_ops import MAX_CALLS, fuse_ops
from compiler.passes.graph.fuse_tir import fuse_tir
from compiler.passes.graph.inline_functions import inline_functions
from compiler.passes.graph.legalize_ops import legalize_ops
from compiler.reference.evaluate import evaluate
from tests.support.graphs import (
    assert_every_stage_agrees,
    graph,
    new_context,
    through,
)

BY_HAND = """
@T.prim_func
def double(A: T.Buffer((4, 4)), B: T.Buffer((4, 4))):
    for i, j in T.grid(4, 4):
        B[i, j] = A[i, j] * 2.0

@T.prim_func
def scan(A: T.Buffer((4, 4)), B: T.Buffer((4, 4))):
    for i, j in T.grid(4, 4):
        B[i, j] = A[i, j] + T.if_then_else(j > 0, B[i, j - 1], 0.0)

@T.prim_func
def bound(A: T.Buffer((4, 4)), B: T.Buffer((4, 4))):
    for i in T.thread_binding(4, thread="threadIdx.x"):
        for j in range(4):
            B[i, j] = A[i, j] * 2.0
"""


def kernels(module):
    """The loop functions that the host program calls, in order."""
    return [call.function for call in find(through(module, lower_main).functions["main"].body, CallFunction)]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("R.nn.relu(x @ x + v)", ["fused_matmul_add_relu"]),
        ("y = x @ x\nreturn R.exp(y) * R.tanh(y)", ["fused_matmul_exp_tanh_multiply"]),
        ("R.sum(R.permute_dims(x) * x, axis=0) + v", ["fused_permute_dims_multiply_sum_add"]),
        ("y = x @ x\nreturn y, R.exp(y)", ["matmul", "exp"]),
        ("y = R.exp(x)\nreturn R.tanh(y), -y", ["exp", "tanh", "negative"]),
        ("R.exp(x) @ x", ["exp", "matmul"]),
        ("x @ x + x @ x", ["matmul", "fused_matmul_add"]),
        ("R.permute_dims(x @ x)", ["matmul", "permute_dims"]),
        ("x - R.max(x, axis=1, keepdims=True)", ["max", "subtract"]),
        (
            "R.nn.relu(R.nn.batch_norm(x @ x, v, v, v, R.abs(v), 1, training=False)[0])",
            ["fused_matmul_abs_batch_norm_relu"],
        ),
        ("R.call_tir(Module.double, (x @ x,), f32[4, 4])", ["fused_matmul_double"]),
        ("-R.call_tir(Module.scan, (R.exp(x),), f32[4, 4])", ["exp", "scan", "negative"]),
        ("-R.call_tir(Module.bound, (R.exp(x),), f32[4, 4])", ["exp", "bound", "negative"]),
    ],
)
def test_what_fuses(body, expected):
    module = graph("x: f32[4, 4], v: f32[4]", body, BY_HAND)
    assert kernels(module) == expected
    assert_every_stage_agrees(module)


def test_fusion_says_what_it_declined():
    context = new_context()
    fuse_ops.run(through(graph("x: f32[4, 4]", "y = R.exp(x)\nz = y @ x\nreturn z, -z"), legalize_ops), context)
    assert [remark.partition(", ")[0] for remark in context.remarks] == [
        "`y` is written to memory: `z` may read each element several times",
        "`z` is written to memory: it is an output too.",
    ]


def test_a_group_gets_the_sizes_that_its_shapes_do_not_show():
    module = graph("x: f32[n, 2], y: f32[m, 2]", "flat = R.flatten(R.concat((x, y)))\nreturn R.clip(-flat, 0, n)")
    call = through(module, fuse_ops).functions["main"].bindings[-1].value
    assert isinstance(call, CallGraph) and [arg.value.name for arg in call.args[1:]] == ["n", "m"]
    assert_every_stage_agrees(module)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("-R.call_tir(Module.bound, (x,), f32[4, 4])", "`bound` has its own schedule"),
        ("-x * R.const([1.0, 2.0, 3.0, 4.0])", "it holds a constant array"),
        ("(x, (-x,))", "it returns something other than tensors"),
    ],
)
def test_a_written_group_that_cannot_merge_runs_call_by_call(body, reason):
    group = f"@R.function\ndef group(x: f32[4, 4]):\n    R.func_attr({{'Primitive': 1}})\n    return {body}\n"
    module, context = graph("x: f32[4, 4]", "Module.group(x)", group + BY_HAND), new_context()
    assert "group" not in through(module, fuse_tir, context).functions
    assert f"The calls of `group` stay apart: {reason}." in context.remarks
    assert_every_stage_agrees(module)


def test_equal_loops_are_shared_and_different_constants_are_not():
    module = through(graph("x: f32[n], y: f32[m], z: f32[3]", "x * 2, y * 2, z * 2, x * 3"), legalize_ops)
    calls = [binding.value for binding in module.functions["main"].bindings]
    assert [call.function for call in calls] == ["multiply", "multiply", "multiply1", "multiply2"]
    assert all(isinstance(call, CallLoops) and len(call.args) == 1 for call in calls)


def test_equal_groups_are_shared():
    assert kernels(graph("x: f32[4, 4]", "R.tanh(R.tanh(x @ x) @ R.tanh(x @ x))")) == [
        *["fused_matmul_tanh"] * 2,
        "fused_matmul_tanh2",
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x", ["copy"]),
        ("R.const([1, 2]), R.const(3.5)", ["copy", "fill"]),
        ("y = -x\nreturn y, y", ["negative", "copy"]),
        ("R.flatten(x)", ["copy"]),
        ("R.flatten(R.reshape(-x, (3, n)))", ["negative"]),
        ("y = -x\nreturn R.flatten(y), y", ["negative", "copy"]),
        ("R.nn.dropout(x)[0]", ["copy"]),
    ],
)
def test_an_output_is_copied_only_if_its_memory_is_taken(body, expected):
    module = graph("x: f32[n, 3]", body)
    assert kernels(module) == expected
    assert_every_stage_agrees(module)


def test_a_reshaped_output_is_written_in_place():
    main = through(graph("x: f32[2, 3]", "R.flatten(-x)"), lower_main).functions["main"]
    assert [view.base for view in find(main.body, View)] == [main.params[-1]]
    assert not list(find(main.body, Allocate))


def test_a_reshape_that_depends_on_a_size_is_checked_when_it_runs():
    module = through(graph("x: f32[n]", "R.reshape(-x, (-1, 2))"), lower_main)
    assert evaluate(module, {"x": np.ones(4, "float32")})["0"].shape == (2, 2)
    with pytest.raises(DiagnosticError, match=r"cannot reshape \(n,\) to \(n // 2, 2\)"):
        evaluate(module, {"x": np.ones(5, "float32")})


HELPERS = """
@R.function
def centre(t: f32[a, b]):
    return t - R.mean(t, axis=1, keepdims=True)

@R.function
def both(pair: R.Tuple(f32[a, b], f32[b, 2]), unused: R.Shape(["a"])):
    return Module.centre(pair[0]) @ Module.centre(pair[1]), pair[0], R.zeros((a * b,), "int8")
"""


def test_inlining_binds_sizes_afresh_at_each_call():
    module = graph("x: f32[n, 3], y: f32[3, 2]", "Module.both((x, y), R.shape([n])), Module.centre(y)", HELPERS)
    assert list(through(module, eliminate_dead_code).functions) == ["main"]
    assert [each.shape for each in assert_every_stage_agrees(module)] == [(5, 2), (5, 3), (15,), (3, 2)]


def test_inlining_has_a_limit(monkeypatch):
    monkeypatch.setattr("compiler.common.limits._in_force", Limits(unrolled_size=500))
    functions = "@R.function\ndef f0(x: f32[2]):\n    return -x\n" + "".join(
        f"@R.function\ndef f{level + 1}(x: f32[2]):\n    return Module.f{level}(Module.f{level}(x))\n"
        for level in range(40)
    )
    with pytest.raises(DiagnosticError, match="limit of 500"):
        inline_functions.run(graph("x: f32[2]", "Module.f40(x)", functions), new_context())


def test_dead_code_goes_with_its_constants_and_functions():
    body = "a = R.call_tir(Module.scan, (x,), f32[4, 4])\nb = a * R.const([1.0])\nreturn -x"
    module = through(graph("x: f32[4, 4]", body, BY_HAND), eliminate_dead_code)
    assert (list(module.functions), module.constants, len(module.functions["main"].bindings)) == (["main"], {}, 1)


def test_unreached_functions_go_from_a_module_of_loops_too():
    caller = "@T.prim_func\ndef main(A: T.Buffer((4, 4)), B: T.Buffer((4, 4))):\n    Module.scan(A, B)\n"
    assert list(through(parse_module(BY_HAND + caller), eliminate_dead_code).functions) == ["scan", "main"]


def test_a_long_chain_needs_no_deep_recursion():
    module = graph("x: i32[3]", "x = x + 1\n" * 1500 + "return x")
    lowered = through(module, lower_main)
    assert len(list(find(lowered.functions["main"].body, CallFunction))) == -(-1500 // MAX_CALLS)
    assert evaluate(lowered, {"x": np.zeros(3, "int32")})["0"].tolist() == [1500] * 3


STEPS = [  # each takes tensors of shape (n, 4) and gives another
    "R.tanh({0})",
    "{0} + {1}",
    "R.maximum({0}, {1}) * 0.5",
    "R.tanh({0} @ w)",
    "{0} - R.mean({1}, axis=0)",
    "R.nn.softmax({0})",
    "R.reshape(R.permute_dims({0}), (n, 4))",
    "R.split(R.concat(({0}, {1}), axis=1), [2, 6], axis=1)[1]",
    "R.reshape(R.flatten({0}), (-1, 4))",
    "R.flip({0}, 0) * R.const([0.5, -1.0, 0.25, 1.0])",
    "R.nn.dropout({0})[0]",
    "Module.centre({0})",
    "({0}, {1})[0]",
]


def random_graph(seed):
    chance, names, lines = random.Random(seed), ["x"], []
    for step in range(10):
        lines.append(f"v{step} = " + chance.choice(STEPS).format(*chance.choices(names[-3:], k=2)))
        names.append(f"v{step}")
    lines.append(f"return {', '.join([names[-1], *chance.choices(names, k=2)])}")
    return graph("x: f32[n, 4], w: f32[4, 4]", "\n".join(lines), HELPERS)


@pytest.mark.parametrize("seed", [*range(15), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(15, 300))])
def test_random_graphs_keep_their_results(seed):
    assert_every_stage_agrees(random_graph(seed))
