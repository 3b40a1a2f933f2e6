"""How much a schedule may ask for. A few lines could otherwise double a subscript's length twenty times over."""

from __future__ import annotations

from compiler.frontends.schedule.values import Mistake
from compiler.ir.stmt import Block, Suite
from compiler.ir.visit import Tree, find, suites, walk
from compiler.schedule.state import Schedule

MOST_STEPS = 300
DEEPEST_NEST = 48
LONGEST_BINDING = 300  # nodes
MOST_NODES_ADDED = 20_000
MOST_WORK = 500_000  # the nodes added so far, summed over the steps: each step analyses them all again


class ScheduleLimits:
    def __init__(self) -> None:
        self.work = 0

    def check(self, sch: Schedule, steps: int) -> None:
        old, new = sch.original.body, sch.function.body
        added = _size(new) - _size(old)
        self.work += max(added, 0)
        if steps > MOST_STEPS:
            raise _exceeded(f"have at most {MOST_STEPS} primitives")
        if _depth(new) > max(DEEPEST_NEST, _depth(old)):
            raise _exceeded(f"make nests at most {DEEPEST_NEST} deep")
        if _longest_binding(new) > LONGEST_BINDING + _longest_binding(old):
            raise _exceeded(f"add at most {LONGEST_BINDING} nodes to a subscript")
        if added > MOST_NODES_ADDED or self.work > MOST_WORK:
            raise _exceeded(f"add at most {MOST_NODES_ADDED:,} nodes, and {MOST_WORK:,} summed over its steps")


def _exceeded(limit: str) -> Mistake:
    return Mistake("limit-exceeded", f"A schedule may {limit}.", "Split, fuse and inline less.")


def _size(tree: Tree) -> int:
    return sum(1 for _ in walk(tree))


def _depth(suite: Suite) -> int:
    return max((1 + _depth(inner) for stmt in suite for inner in suites(stmt)), default=0)


def _longest_binding(suite: Suite) -> int:
    return max((_size(axis.value) for block in find(suite, Block) for axis in block.axes), default=0)
