"""Serial loops keep their serial meaning, however they are run."""

import itertools
import random

import numpy as np
import pytest

from compiler.reference import loops
from compiler.reference.budget import Budget, Skipped
from compiler.reference.evaluate import run_evaluation
from compiler.reference.interpreter import Interpreter
from compiler.reference.run import Evaluation

INDICES = {
    "i": lambda i, j, table: i,
    "j": lambda i, j, table: j,
    "0": lambda i, j, table: 0,
    "i + 1": lambda i, j, table: i + 1,
    "j + 1": lambda i, j, table: j + 1,
    "i + j": lambda i, j, table: i + j,
    "j // 2": lambda i, j, table: j // 2,
    "19 - j": lambda i, j, table: 19 - j,
    "(i * 20 + j) % 24": lambda i, j, table: (i * 20 + j) % 24,
    "table[j]": lambda i, j, table: table[j],
}


@pytest.mark.parametrize("seed", range(150))
def test_random_nests_agree_with_python(program, seed):
    choose = random.Random(seed)
    places = [(choose.choice("XY"), *choose.choices(list(INDICES), k=2)) for _ in range(3)]
    body = [(*choose.choices(places, k=3), choose.random() < 0.3) for _ in range(choose.randint(1, 2))]
    ragged = choose.random() < 0.3

    def text(place):
        return "{}[{}, {}]".format(*place)

    lines = [
        f"{f'if {text(b)} > 0.0: ' * guarded}{text(target)} = {text(a)} + {text(b)}" for target, a, b, guarded in body
    ]
    nest = program(
        'X: T.Buffer((24, 24)), Y: T.Buffer((24, 24)), table: T.Buffer((20,), "int32")',
        f"for i in range(4):\n for j in range({'i' if ragged else 0}, 20):\n  " + "\n  ".join(lines),
    )
    data = np.random.default_rng(seed)
    table = (data.permutation(20) if seed % 2 else data.integers(0, 24, 20)).astype(np.int32)
    arrays = {name: data.standard_normal((24, 24), np.float32) for name in "XY"}
    outputs = nest.run(table=table, **arrays)

    for i, j, (target, a, b, guarded) in itertools.product(range(4), range(20), body):
        at = {place: tuple(INDICES[index](i, j, table) for index in place[1:]) for place in places}
        if j >= i * ragged and (not guarded or arrays[b[0]][at[b]] > 0):
            arrays[target[0]][at[target]] = arrays[a[0]][at[a]] + arrays[b[0]][at[b]]
    for name, output in outputs.items():
        np.testing.assert_array_equal(output, arrays[name])


def test_block_annotations_are_not_trusted(program):
    scan = program(
        'S: T.Buffer((9,), "int32")',
        """
        for i in range(8):
            with T.block("scan"):
                vi = T.axis.spatial(8, i)
                S[vi + 1] = S[vi] + 1
        """,
    )
    assert scan.run()["S"].tolist() == list(range(9))


def test_two_views_of_one_buffer_are_one_memory(program):
    shift = program(
        'A: T.Buffer((2, 4), "int32")',
        """
        flat = T.decl_buffer((8,), "int32", data=A.data)
        for i in range(3):
            flat[i + 1] = A[0, i] + 1
        """,
    )
    assert shift.run()["A"][0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_long_sum_rounds_in_order(program, dtype):
    total = program(
        f'A: T.Buffer((70000,), "{dtype}"), S: T.Buffer((), "{dtype}")', "for k in range(70000):\n S[()] += A[k]"
    )
    terms = np.full(70000, 0.1, dtype)
    assert total.run(A=terms)["S"] == np.cumsum(terms)[-1] != terms.sum()


def test_an_init_in_the_middle_of_a_loop_starts_afresh(program):
    rows = program(
        'S: T.Buffer((), "int32")',
        """
        for k in range(50):
            with T.block("count"):
                vk = T.axis.reduce(20, k % 20)
                with T.init():
                    S[()] = 100
                S[()] = S[()] + 1
        """,
    )
    assert rows.run()["S"] == 110


def test_independent_iterations_run_as_lanes_even_when_flat_and_split(program, monkeypatch):
    matmul = program(
        "A: T.Buffer((4096,)), B: T.Buffer((4096,)), C: T.Buffer((4096,))",
        """
        for i0, j, i1, k in T.grid(8, 64, 8, 64):
            C[(i0 * 8 + i1) * 64 + j] += A[(i0 * 8 + i1) * 64 + k] * B[k * 64 + j]
        """,
    )
    suites, execute = [], Interpreter.execute
    monkeypatch.setattr(Interpreter, "execute", lambda *arguments: suites.append(execute(*arguments)))
    values = matmul.inputs()
    product = matmul.run(**values)["C"].reshape(64, 64)
    np.testing.assert_allclose(product, values["A"].reshape(64, 64) @ values["B"].reshape(64, 64), atol=1e-5)
    assert len(suites) < 100


def test_each_iteration_has_its_own_scratch_when_room_is_short(program, monkeypatch):
    monkeypatch.setattr(loops, "MAX_PRIVATE_ELEMENTS", 12)
    reverse = program(
        "A: T.Buffer((10, 4)), B: T.Buffer((10, 4))",
        """
        for i in range(10):
            with T.block("row"):
                row = T.alloc_buffer((4,))
                for j in range(4):
                    row[j] = A[i, j]
                for j in range(4):
                    B[i, j] = row[3 - j]
        """,
    )
    np.testing.assert_array_equal(reverse.run()["B"], reverse.inputs()["A"][:, ::-1])


def test_the_given_values_are_left_alone(program):
    given = np.ones(3, np.float32)
    assert program("A: T.Buffer((3,))", "for i in range(3):\n A[i] += 1.0").run(A=given)["A"].tolist() == [2, 2, 2]
    assert given.tolist() == [1, 1, 1]


def test_a_spinning_loop_is_given_up(program):
    spin = program("A: T.Buffer((1,))", "while A[0] < 1.0:\n A[0] = 0.0")
    with pytest.raises(Skipped, match="may never end") as caught:
        run_evaluation(Evaluation(spin.module, Budget(while_seconds=0.05)), spin.inputs())
    assert caught.value.origin.lines == [3]
