"""The chart of lifetimes says what the IR says after PlanMemory."""

import itertools
import re

import pytest

from tests.support.mixed import MIXED
from tests.support.programs import compiled, function, stage_text

CHAIN = """
@R.function
def main(x: R.Tensor((4, 8), "float32")):
    a = R.exp(x)
    flat = R.reshape(a, (32,))
    b = R.tanh(x)
    c = R.sin(b)
    d = R.add(R.reshape(c, (32,)), flat)
    e = R.cos(d)
    y = R.negative(e)
    return y
"""

BRANCHES = """
@R.function
def main(x: R.Tensor((8,), "float32"), flag: R.Tensor((), "bool")):
    a = R.exp(x)
    if flag:
        b = R.sin(a)
        c = R.cos(b)
        d = R.tanh(c)
        r = R.negative(d)
    else:
        b = R.cos(a)
        r = R.add(b, a)
    y = R.multiply(r, r)
    return y
"""


def lifetimes_of(text, *off):
    return compiled(text, target="llvm", disable_pass=["FuseOps", *off]).report.lifetimes


def rows(plan):
    return [[(each.name, each.first, each.last) for each in allocation.tenants] for allocation in plan.allocations]


@pytest.mark.parametrize("text", [MIXED, CHAIN, BRANCHES], ids=["mixed", "chain", "branches"])
def test_it_agrees_with_the_printed_ir_and_the_report(text):
    compilation = compiled(text, disable_pass=["FuseOps"])
    report, main = compilation.report, stage_text(compilation, "PlanMemory").split("def main")[1]
    plans = report.lifetimes.memories
    assert [(each.device, each.peak_bytes, each.peak_bytes_without_reuse) for each in plans] == [
        (each.device, each.peak_bytes, each.peak_bytes_without_reuse) for each in report.memory
    ]
    allocations = [allocation for plan in plans for allocation in plan.allocations]
    assert sorted(each.name for each in allocations) == sorted(re.findall(r"(\w+) = T.alloc_buffer", main))
    shared = [(each.name, block.name) for block in allocations if len(block.tenants) > 1 for each in block.tenants]
    assert shared
    assert sorted(shared) == sorted(re.findall(r"(\w+) = T.decl_buffer\(.*data=(block\w*)\.data", main))
    for allocation in allocations:
        assert all(earlier.last < later.first for earlier, later in itertools.pairwise(allocation.tenants))


def test_a_view_keeps_its_tensor_alive():
    lifetimes = lifetimes_of(CHAIN)
    assert [each.name for each in lifetimes.moments] == ["exp", "tanh", "sin", "add", "cos", "negative"]
    [plan] = lifetimes.memories
    assert rows(plan) == [[("a", 0, 3), ("e", 4, 5)], [("b", 1, 2), ("d", 3, 4)], [("c", 2, 3)]]
    assert (plan.peak_bytes, plan.peak_bytes_without_reuse) == (3 * 128, 5 * 128)


def test_with_the_pass_off_nothing_is_shared():
    lifetimes = lifetimes_of(CHAIN, "PlanMemory")
    [plan] = lifetimes.memories
    assert (lifetimes.state, plan.peak_bytes, plan.peak_bytes_without_reuse) == ("off", 5 * 128, 5 * 128)
    assert rows(plan) == [[("a", 0, 3)], [("b", 1, 2)], [("c", 2, 3)], [("d", 3, 4)], [("e", 4, 5)]]


def test_only_one_branch_counts():
    lifetimes = lifetimes_of(BRANCHES)
    assert [each.branch for each in lifetimes.moments] == ["", "", *["then"] * 4, *["else"] * 2, ""]
    [plan] = lifetimes.memories
    assert [each.in_branch for each in plan.allocations] == [False, False, True, True, True]
    assert plan.peak_bytes == 4 * 32


def test_programs_with_nothing_to_plan():
    single = lifetimes_of('@R.function\ndef main(x: R.Tensor((4,), "float32")):\n    y = R.exp(x)\n    return y\n')
    assert (single.state, single.memories) == ("planned", [])
    assert lifetimes_of(function('A: T.Buffer((4,), "int32")', "A[0] = 1")).state == "no-graph"
    assert compiled(stage_text(compiled(CHAIN, target="llvm"), "PlanMemory"), target="llvm").report.lifetimes is None
