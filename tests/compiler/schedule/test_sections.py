"""A long function is scheduled in sections, and computes what it would have as a whole."""

import pytest

from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.printer.module import print_module
from compiler.ir.stmt import Block
from compiler.ir.visit import find
from compiler.schedule.sections import MOST_NESTS
from tests.support.programs import compiled, function
from tests.support.schedules import assert_same_results, program, stage

COUNT = MOST_NESTS + 2
BUFFERS = 'A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")'


def nests(store, count=COUNT):
    return "".join(f"for i in range(8):\n    {store.replace('#', str(n))}\n" for n in range(count))


def chain(formula, count, size="8"):
    names = ["A", *(f"t{n}" for n in range(1, count)), "B"]
    stores = [f"{names[n + 1]}[vi] = {formula.replace('#', names[n])}" for n in range(count)]
    temporaries = " ".join(f"{name}:{size}" for name in names[1:-1])
    return program(f"A:{size} B:{size}", temporaries, *(stage("step", f"i:{size}", store) for store in stores))


def blocks(loop_function):
    return [block.name for block in find(loop_function.body, Block)]


def scheduled(source, **sizes):
    """The stage, after its function has been seen to parse back and to compute the same."""
    compilation = compiled(source)
    assert compilation.report.status == "ok", compilation.report.diagnostics
    (found,) = (each for each in compilation.stages if each.name == "ApplyDefaultSchedule")
    assert_same_results(parse_module(source), parse_module(print_module(found.module)), **sizes)
    return found


UPDATES = nests("B[i] = B[i] + A[i] * #.0")
BODIES = {
    "a let and an assertion at the top": "k = 3\nassert k > 2, 'small'\n" + nests("B[i] = B[i] + A[(i + k + #) % 8]"),
    "a view of a temporary": "t = T.alloc_buffer((8,))\nv = T.decl_buffer((2, 4), data=t.data)\n"
    + nests("t[i] = A[i]", 1)
    + UPDATES
    + nests("B[i] = B[i] * v[i % 2, i // 2]", 1),
    "a view that nothing uses": "t = T.alloc_buffer((8,), scope='local')\nv = T.decl_buffer((2, 4), data=t.data, "
    "scope='local')\n" + nests("t[i] = A[i]", 1) + nests("B[i] = t[7 - i]", 1) + UPDATES,
    "a local temporary from end to end": "t = T.alloc_buffer((8,), scope='local')\n"
    + nests("t[i] = A[i]", 1)
    + UPDATES
    + nests("B[i] = B[i] * t[7 - i]", 1),
    "a value that is read early and used late": "first = B[0]\n" + UPDATES + "B[1] = first",
    "loose statements and allocations between": "".join(
        f"t{n} = T.alloc_buffer((1,))\nt{n}[0] = B[{n % 8}]\n" + nests(f"B[i] = A[i] + t{n}[0]", 1)
        for n in range(COUNT)
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_declarations_reach_the_sections_that_use_them(name):
    scheduled(function(BUFFERS, BODIES[name]))


def test_temporaries_are_inlined_across_sections_too():
    found = scheduled(chain("#[vi] + 1.0", 2 * COUNT, size="n"), n=5)
    assert len(blocks(found.module.functions["main"])) == 1


def test_a_step_shows_only_its_section_and_a_remark_says_so():
    found = scheduled(chain("#[vi] * #[7 - vi]", COUNT))
    assert max(len(blocks(step.after)) for step in found.steps) == MOST_NESTS
    assert any("each step shows only its section" in remark for remark in found.remarks)


def test_a_short_function_is_shown_whole():
    found = scheduled(chain("#[vi] * #[7 - vi]", 3))
    assert found.steps[-1].after.body == found.module.functions["main"].body
    assert not any("section" in remark for remark in found.remarks)


def test_new_blocks_of_different_sections_have_different_names(monkeypatch):
    monkeypatch.setattr("compiler.schedule.sections.MOST_NESTS", 1)
    total = stage("total", "i:4 k:R4", "B[vi] = B[vi] + A[vi, vk]", "B[vi] = 0.0")
    found = scheduled(program("A:4,4 B:4 C:4", "", total, stage("total_init", "i:4", "C[vi] = 1.0")))
    assert sorted(blocks(found.module.functions["main"])) == ["total_init", "total_init_1", "total_update"]
