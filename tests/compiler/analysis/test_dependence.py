import itertools
import random

import pytest

from compiler.analysis.accesses import collect_accesses
from compiler.analysis.dependence import carried_dependences
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.sizes import evaluate_size
from compiler.ir.stmt import For, Store
from compiler.ir.visit import find
from tests.support.programs import function

PARAMETERS = 'n: T.int32, A: T.Buffer((999,), "int32"), M: T.Buffer((99, 99), "int32"), S: T.Buffer((n,), "int32")'


def independent_loops(main):
    accesses = collect_accesses(main)
    return [loop for loop in find(main.body, For) if not any(carried_dependences(loop, accesses))]


@pytest.mark.parametrize(
    ("loops", "statement", "independent"),
    [
        ("6, 4", "A[i * 4 + j] = 1", "ij"),
        ("6, 4", "A[i * 3 + j] = 1", "j"),
        ("6, 4", "A[i + j * 6] += 1", "ij"),
        ("6, n", "A[i * n + j] += 1", "ij"),
        ("6, n + 1", "A[i * n + j] += 1", "j"),
        ("6, 4", "M[i, j + 1] = M[i, j]", "i"),
        ("6, 4", "M[i, j] = M[j, i]", ""),
        ("6, 4", "M[i * 2, j] = M[i * 2 + 3, j]", "ij"),
        ("6, 4", "M[i + 6, j] = M[i, j]", "ij"),
        ("6, 4", "M[i + 5, j] = M[i, j]", "j"),
        ("6, 4", "M[A[i], j] += 1", "j"),
        ("6, 4", "M[i, M[i, j]] = 1", "i"),
        ("63, 1", "M[i // 9, i % 9] += 1", "ij"),
        ("63, 1", "M[i // 9, i % 3] += 1", "j"),
        ("6, 8", "M[(i * 8 + j) // 16, (i * 8 + j) % 16] = M[(i * 8 + 7 - j) // 16, (i * 8 + 7 - j) % 16]", "i"),
        ("6, 8", "M[(i * 8 + j) // 16, (i * 8 + j) % 8] = M[(i * 8 + 7 - j) // 16, (i * 8 + 7 - j) % 8]", ""),
        ("n * 4, 2", "M[i // n, i % n] += j", "i"),
        ("300, 2", 'A[T.Cast("uint8", i)] += j', ""),
    ],
)
def test_which_loops_are_independent(loops, statement, independent):
    main = parse_module(function(PARAMETERS, f"for i, j in T.grid({loops}):\n    {statement}")).functions["main"]
    found = "".join(loop.var.name for loop in independent_loops(main))
    assert found == independent


@pytest.mark.parametrize("seeds", [range(300), pytest.param(range(300, 20_000), marks=pytest.mark.long)])
def test_independence_agrees_with_trying_every_pair(seeds):
    proved = 0
    for seed in seeds:
        pick = random.Random(seed).choice

        def index(pick=pick):
            total = (
                " + ".join(f"{name} * {pick([0, 0, 1, 1, 2, 3, 4, 12, -1])}" for name in "ijk") + f" + {pick('0013')}"
            )
            return pick([total, total, f"({total}) // {pick('234')}", f"({total}) % {pick('346')}"])

        written = f"{index()}, {index()}"
        read = pick([written, written, f"{index()}, {index()}", f"{written} + 1"])
        if seed % 4 == 3:  # digits of two numbers
            digits = f"({{0}}) // {pick('246')}, ({{0}}) % {pick('246')}"
            written, read = digits.format(number := index()), digits.format(pick([index(), f"{number} + k - j"]))
        sizes = [pick([1, 2, 3, 4]) for _ in range(3)]
        text = function(PARAMETERS, f"for i, j, k in T.grid{tuple(sizes)}:\n    M[{written}] = M[{read}]")
        main = parse_module(text).functions["main"]
        loops, store = list(find(main.body, For)), next(find(main.body, Store))
        touched = {
            point: [
                [
                    evaluate_size(each, dict(zip((loop.var for loop in loops), point, strict=True)))
                    for each in node.indices
                ]
                for node in (store, store.value)
            ]
            for point in itertools.product(*map(range, sizes))
        }
        for depth in map(loops.index, independent_loops(main)):
            proved += sizes[depth] > 1
            for a, b in itertools.permutations(touched, 2):
                assert a[:depth] != b[:depth] or a[depth] == b[depth] or touched[a][0] not in touched[b], text
    assert proved > len(seeds) / 3


def test_many_statements_are_independent_only_if_each_two_are():
    """Many uses of one buffer are judged together, and those with the same subscripts only once."""
    rows = ["i // 2, i % 2 * 20", "i // 2, i % 2 * 20 + j", "i, j", "i, 3", "i + 1, j", "7, i * 4 + j", "8, i", "8, j"]
    verdicts = set()
    for first, second in itertools.product(rows, repeat=2):

        def is_independent(*subscripts):
            body = "".join(f"    for j in range(4):\n        M[{each}] += 1\n" for each in subscripts)
            main = parse_module(function(PARAMETERS, f"for i in range(6):\n{body}")).functions["main"]
            return not any(carried_dependences(main.body[0], collect_accesses(main)))

        touched = [{eval(each, {"i": i, "j": j}) for each in (first, second) for j in range(4)} for i in range(6)]
        verdicts.add(found := is_independent(*[first] * 5, second))
        assert found == is_independent(first, second), (first, second)
        assert not found or all(a.isdisjoint(b) for a, b in itertools.combinations(touched, 2)), (first, second)
    assert verdicts == {True, False}


def test_a_bound_is_found_for_a_free_quotient_of_a_fixed_remainder():
    text = function(PARAMETERS, "for i, j in T.grid(6, 4):\n    A[(i + j) % 7 // 2] = 1")
    (access,) = collect_accesses(parse_module(text).functions["main"])
    (quotient,) = access.subscripts
    assert access.place.facts.bound(quotient, lambda atom: atom in quotient.atoms(), upper=True).constant == 3
