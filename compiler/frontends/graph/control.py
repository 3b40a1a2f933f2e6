"""Builds choices and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat

from compiler.frontends.graph.builder import Builder
from compiler.ir import graph as g
from compiler.ops.control import check_state
from compiler.ops.rewrite import GraphCopier
from compiler.ops.sizes import same_size

_Place = tuple[int, int]  # a tensor's position among a branch's results, and one of its axes


def choose(
    builder: Builder, condition: g.Operand, then: Callable[[], g.Operand], otherwise: Callable[[], g.Operand]
) -> g.GraphVar:
    """An `if`. Each callback builds one branch, and returns its value."""
    choice = g.IfElse(condition, builder.branch(then), builder.branch(otherwise), origin=builder.origin)
    return builder.bind(with_equal_shapes(builder, choice))


def with_equal_shapes(builder: Builder, choice: g.IfElse) -> g.IfElse:
    """A result's memory is allocated before the choice is made, so sizes that differ have to be found first.

    An `if` of its own finds them, in which each branch keeps only what decides its sizes.
    """
    places = _differing(*(g.leaf_types(branch.result.type) for branch in choice.branches))
    if not places:
        return choice

    def sizes_only(branch: g.Branch) -> g.Operand:
        copy = GraphCopier(branch).body(branch)
        shapes = [builder.shape(leaf) for leaf in g.leaves(copy.result)]
        builder.bindings += copy.bindings
        sizes = builder.size_tensor([shapes[position][axis] for position, axis in places])
        builder.bindings = g.live_bindings(builder.bindings, sizes, stays=lambda value: isinstance(value, g.AssertOp))
        return sizes

    then, otherwise = (builder.branch(partial(sizes_only, branch)) for branch in choice.branches)
    found = builder.bind(choice.replace(then=then, otherwise=otherwise))
    sizes = {place: builder.read_size(builder.pick(found, number)) for number, place in enumerate(places)}

    def renamed(branch: g.Branch) -> g.Operand:
        builder.bindings += branch.bindings
        results = [
            builder.match_cast(leaf, [sizes.get((at, axis), size) for axis, size in enumerate(builder.shape(leaf))])
            for at, leaf in enumerate(g.leaves(branch.result))
        ]
        remaining = iter(results)
        return g.map_leaves(branch.result, lambda _: next(remaining))

    then, otherwise = (builder.branch(partial(renamed, branch)) for branch in choice.branches)
    return choice.replace(then=then, otherwise=otherwise)


def _differing(ours: Sequence[g.GraphType], theirs: Sequence[g.GraphType]) -> list[_Place]:
    """Empty if the results differ in more than their sizes, which the type rule of `if` then reports."""
    places: list[_Place] = []
    for position, (one, other) in enumerate(zip(ours, theirs, strict=False)):
        if not (isinstance(one, g.TensorType) and isinstance(other, g.TensorType)):
            return []
        if len(one.shape) != len(other.shape) or len(ours) != len(theirs):
            return []
        places += [(position, axis) for axis, size in enumerate(one.shape) if not same_size(size, other.shape[axis])]
    return places


def repeat_while(
    builder: Builder, initial: Sequence[g.Operand], step: Callable[..., Sequence[g.Operand]]
) -> list[g.Operand]:
    """The last state of a loop. `step` takes a state's tensors and builds the next. The first says whether to go on."""
    first = builder.tuple_of(initial)
    check_state(first, builder.origin)
    state = g.GraphVar("state", g.placed(first.type, repeat(None)), origin=builder.origin)

    def following() -> g.Operand:
        results = list(step(*g.items(state)))
        results[: len(initial)] = map(in_shape_of, results, initial)
        return builder.tuple_of(results)

    def in_shape_of(tensor: g.Operand, like: g.Operand) -> g.Operand:
        """If its sizes are only other names from outside the loop. Otherwise the loop's type rule reports them."""
        own, wanted = builder.shape(tensor), builder.shape(like)
        taken = {*g.variables_in(wanted), *builder.sizes_read - read_before}
        pairs = zip(own, wanted, strict=False)
        may_fit = all(same_size(one, other) or taken.isdisjoint(g.variables_in([one])) for one, other in pairs)
        return builder.match_cast(tensor, wanted) if may_fit and len(own) == len(wanted) else tensor

    read_before = set(builder.sizes_read)
    return g.items(builder.bind(g.WhileLoop(first, state, builder.branch(following), origin=builder.origin)))
