"""The work of the passes, counted in calls. Their times are for the benchmark to judge."""

import sys

import pytest

from benchmarks.growth import pass_costs, program
from benchmarks.long_programs import FAMILIES
from compiler.analysis.rewrite import MOST_STEPS
from compiler.passes.pipeline import PASSES
from tests.support.programs import compiled, function, machine, stage_text


def calls_by_pass(name, size):
    calls, (text, options) = 0, program(FAMILIES[name], size, machine())

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        return pass_costs(text, options, machine(), lambda: calls)[0]
    finally:
        sys.settrace(tracer)


@pytest.mark.parametrize(
    ("name", "size"), [("loops", 20), ("loose", 20), ("long-body", 15), ("inner-loops", 10), ("threads", 2)]
)
def test_three_times_the_statements_take_about_three_times_the_calls(name, size):
    few, many = calls_by_pass(name, size), calls_by_pass(name, 3 * size)
    assert {each: many[each] / few[each] for each in PASSES if many[each] > 4 * few[each]} == {}


def test_the_families_give_every_pass_something_to_change():
    programs = (program(family, 30 if name == "barriers" else 2, machine()) for name, family in FAMILIES.items())
    changing = set().union(*(pass_costs(*each, machine())[1] for each in programs))
    assert changing == {name for name, each in PASSES.items() if not each.verifies}


def test_more_neighbouring_guards_than_a_rewrite_may_take_steps_become_one():
    guards = "".join(f"    if i < 7:\n        A[i] = A[i] + {n}.0\n" for n in range(MOST_STEPS + 2))
    source = function('A: T.Buffer((8,), "float32")', f"for i in range(8):\n{guards}")
    assert stage_text(compiled(source), "Simplify").count("if ") == 1
