"""What the runner and the rewrite driver do about a pass that has a bug."""

from dataclasses import replace

from compiler.analysis.rewrite import rule
from compiler.ir.expr import Max
from compiler.ir.stmt import Store
from compiler.passes.pipeline import PASSES, PHASES
from tests.support.programs import compiled, function, refusal

RELU = function(
    'A: T.Buffer((4, 4), "float32"), B: T.Buffer((4, 4), "float32")',
    "for i, j in T.grid(4, 4):\n    B[i, j] = T.max(A[i, j], T.float32(0))",
)


@rule(Max)
def swap_operands(node, facts):
    """It applies to its own result."""
    return node.replace(left=node.right, right=node.left)


@rule(Store)
def store_again(node, facts):
    """So does this one."""
    return node.replace()


def refusal_with(monkeypatch, name, run):
    loops = [replace(each, run=run) if each is PASSES[name] else each for each in PHASES["Loops"]]
    monkeypatch.setitem(PHASES, "Loops", loops)
    found = refusal(RELU, target="llvm")
    assert (found.code, found.pass_name) == ("internal", name)
    return found.message


def test_a_pass_that_returns_its_input_is_still_held_to_what_it_ensures(monkeypatch):
    assert "did not ensure" in refusal_with(monkeypatch, "FlattenBuffer", lambda module, context: module)


def test_rules_that_never_stop_are_named(monkeypatch):
    for endless in (swap_operands, store_again):
        with monkeypatch.context() as patch:
            message = refusal_with(patch, "Simplify", lambda module, context, it=endless: context.rewrite(module, [it]))
        assert f"these rules still apply: {endless.name}" in message


def test_a_refused_program_is_reported_with_what_was_known():
    assert compiled("no program", profile="generic-gpu").report.profile == "generic-gpu"
    report = compiled(RELU, host="llvm -mtriple=nope").report
    assert (report.status, report.target) == ("rejected", "opencl")
