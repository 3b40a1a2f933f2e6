"""Random index expressions keep their value through the simplifier, wrapping included."""

import itertools
import random

import numpy as np
import pytest

from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.printer.module import print_module
from compiler.passes.pipeline import PASSES
from compiler.reference.evaluate import evaluate
from tests.support.graphs import new_context
from tests.support.programs import checked_outputs, function

SMALL = [0, 1, 2, 3, 4, 4, 5, 7, 8, 8, 12, 16, 32, -1, -3, -8]
HUGE = [2**31 - 1, -(2**31), 2**30, 65536, 1000000007]
ROWS = 12


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.wide = seed % 3 == 0

    def constant(self):
        return f"T.int32({self.random.choice(HUGE if self.random.random() < 0.08 else SMALL)})"

    def divisor(self):
        return self.random.choice(["2", "3", "4", "4", "8", "8", "12", "32", "-3", "n", "n", "(j + 1)", "(n * 2)"])

    def index(self, depth):
        pick = self.random.choice
        if depth == 0:
            return pick(["i", "i", "j", "j", "k", "k", "n", "free", self.constant()])
        a, b, by = self.index(depth - 1), self.index(self.random.randrange(depth)), self.divisor()
        narrow = pick(["int8", "uint8", "uint32", "int64", "int32"])
        return pick(
            [
                *[f"({a} + {b})", f"({a} - {b})", f"({a} * {self.constant()})", f"({a} * {by} + {b})"] * 2,
                *[f"({a} // {by})", f"({a} % {by})"] * 3,
                f"({a} // {by} * {by} + {a} % {by})",
                f"({a} // {by} % 3 * {by} + {a} % {by})",
                f"({a} * {b})",
                f"(-{a})",
                f"T.truncdiv({a}, {by})",
                f"T.truncmod({a}, {by})",
                f"T.min({a}, {b})",
                f"T.max({a}, {b})",
                f"({a} >> {pick('123')})",
                f"({a} << {pick(['2', '29'])})",
                f"({a} & {pick('137')})",
                f'T.Cast("int32", T.Cast("{narrow}", {a}) {pick("+-*")} T.Cast("{narrow}", {b}))',
                f"T.Select({self.condition(depth - 1)}, {a}, {b})",
            ]
        )

    def condition(self, depth):
        test = f"{self.index(depth)} {self.random.choice(['<', '<', '<=', '>', '>=', '==', '!='])} {self.index(0)}"
        if self.random.random() < 0.3:
            return f"({test} {self.random.choice(['and', 'or', 'and not'])} {self.condition(max(depth - 1, 0))})"
        return f"({test})"

    def program(self):
        kind = "int64" if self.wide else "int32"
        rows = "".join(
            f"        if {self.condition(self.random.randrange(3)) if row % 2 else True}:\n"
            f"            Y[{row}, i, j, k] = {self.index(self.random.randint(1, 4))}\n"
            for row in range(ROWS)
        )
        bounds = self.random.choice(["8", "n", "j, 8"])
        body = f"for i, j in T.grid(T.{kind}(5), 4):\n    for k in range({bounds}):\n{rows}"
        return function(
            f'n: T.{kind}, free: T.int32, S: T.Buffer((n,), "int8"), Y: T.Buffer(({ROWS}, 5, 4, 8), "int64")', body
        )


def inputs(seed, n, free):
    kind = np.int64 if seed % 3 == 0 else np.int32
    return {"n": np.array(n, kind), "free": np.array(free, np.int32), "S": np.zeros(n, np.int8)}


def assert_value_is_kept(seed):
    module = parse_module(Writer(seed).program())
    simplified = module
    for name in ("NarrowDataType", "Simplify", "LowerIntrin", "CommonSubexprElim"):
        simplified = PASSES[name].run(simplified, new_context())
    assert print_module(simplified) != print_module(module)
    simplified = parse_module(print_module(simplified))
    for n, free in itertools.product([1, 4, 7], [-5, 2**31 - 1, -(2**31)]):
        values = inputs(seed, n, free)
        np.testing.assert_array_equal(evaluate(simplified, values)["Y"], evaluate(module, values)["Y"], f"seed {seed}")


@pytest.mark.parametrize("seed", range(30))
def test_value_is_kept(seed):
    assert_value_is_kept(seed)


def test_a_guard_that_holds_a_select_does_not_lead_back_to_it_for_ever():
    assert_value_is_kept(149)


@pytest.mark.long
@pytest.mark.parametrize("first", range(100, 2100, 100))
def test_value_is_kept_at_length(first):
    for seed in range(first, first + 100):
        assert_value_is_kept(seed)


@pytest.mark.parametrize("target", ["opencl", "llvm"])
@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 100))])
def test_generated_code_agrees(seed, target):
    assert checked_outputs(Writer(seed).program(), inputs(seed, 7, 2**31 - 1), target=target)["Y"].any()
