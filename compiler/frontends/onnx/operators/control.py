"""If, Loop and Scan. A loop is unrolled if its number of iterations is known and small, and else run by the host."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from compiler.common.counts import counted
from compiler.frontends.graph.builder import Size
from compiler.frontends.graph.control import choose, repeat_while
from compiler.frontends.onnx.computed_sizes import is_computed
from compiler.frontends.onnx.converter import OnnxNode, Subgraph, converts
from compiler.ir import graph as g
from compiler.ir.dtype import BOOL, INT64
from compiler.ir.graph import Operand
from compiler.ops.calls import form_mismatch, size_pairs
from compiler.ops.sizes import same_size

MAX_ITERATIONS = 1024


class _BranchesDiffer(Exception):
    pass


@converts("If")
def if_(node: OnnxNode, condition: Operand, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Operand]:
    """A known condition picks its branch. So does one that decides a rank or a type."""
    condition = node.reshape(condition, ())
    if node.if_constant(condition) is None:
        types: list[g.GraphType] = []

        def build(branch: Subgraph) -> Operand:
            types.append((result := node.one_or_tuple(branch())).type)
            if form_mismatch(types[0], types[-1]):
                raise _BranchesDiffer
            if not all(same_size(*pair) for pair in size_pairs(types[0], types[-1])) and not node.defers():
                raise _BranchesDiffer
            return result

        try:
            chosen = choose(node, condition, lambda: build(then_branch), lambda: build(else_branch))
            return [chosen] if len(node.outputs) == 1 else g.items(chosen)
        except _BranchesDiffer:
            pass
    return then_branch() if node.known(condition) else else_branch()


@converts("Loop")
def loop(
    node: OnnxNode, trips: Operand | None = None, condition: Operand | None = None, *initial: Operand, body: Subgraph
) -> list[Operand]:
    trips, condition = (each and node.reshape(each, ()) for each in (trips, condition))
    is_open = any(each and is_computed(node, each) for each in (trips, condition))
    if not is_open:
        with node.body():
            results, made = _unrolled(node, trips, condition, initial, body), node.bindings
        if results is not None:
            node.bindings += made
            return results
    if not node.defers():
        raise node.unsupported("with a condition that depends on data", "Give it a fixed number of iterations.")
    return _repeated(node, trips, condition, initial, body)


def _unrolled(
    node: OnnxNode, trips: Operand | None, condition: Operand | None, initial: Sequence[Operand], body: Subgraph
) -> list[Operand] | None:
    """None if a condition turns out to depend on data, or the iterations are too many."""
    limit = None if trips is None else node.known(trips).item()
    going = node.number(True, BOOL) if condition is None else condition
    state, scanned = list(initial), []
    for step in count():
        if step and not node.sources(going) <= set(node.specialised):
            return None
        if (limit is not None and step >= limit) or not node.known(going).all():
            break
        if max(step + 1, (limit or 0) if condition is None else 0) > MAX_ITERATIONS:
            return None
        proceed, *results = body(node.number(step, INT64), going, *state)
        going = going if condition is None else proceed
        state = results[: len(state)]
        scanned.append(results[len(state) :])
    if not scanned:
        return [*state, *_blank_rows(node, 0, going, state, body)]
    return [*state, *(node.stack(steps, 0) for steps in zip(*scanned, strict=True))]


def _blank_rows(node: OnnxNode, rows: Size, going: Operand, state: Sequence[Operand], body: Subgraph) -> list[Operand]:
    """A tensor for each output that gets a row in each iteration."""
    if len(node.outputs) <= len(state):
        return []
    with node.body():  # built only to learn the types
        _, *results = body(node.number(0, INT64), going, *state)
        read = {each.value.size for each in node.bindings if isinstance(each.value, g.ReadSize)}
    results = results[len(state) :]
    if g.has_any_size(read, *(each.type for each in results)):
        raise node.unsupported("that stacks values whose sizes depend on data")
    return [node.call("zeros", shape=[rows, *node.shape(each)], dtype=node.dtype(each)) for each in results]


def _repeated(
    node: OnnxNode, trips: Operand | None, condition: Operand | None, initial: Sequence[Operand], body: Subgraph
) -> list[Operand]:
    """Rows need their memory before the loop starts. If it may stop early, it first runs just to count them."""
    true, zero = node.number(True, BOOL), node.number(0, INT64)

    def goes_on(proceed: Operand, done: Operand) -> Operand:
        wanted = true if condition is None else node.reshape(proceed, ())
        return wanted if trips is None else node.call("logical_and", wanted, node.call("less", done, trips))

    def step(_: Operand, done: Operand, *carried: Operand) -> list[Operand]:
        state, stacks = carried[: len(initial)], carried[len(initial) :]
        proceed, *results = body(done, true, *state)
        place, following = node.reshape(done, [1]), node.call("add", done, 1)
        rows = zip(stacks, results[len(state) :], strict=False)
        filled = [node.call("scatter_nd", stack, place, row) for stack, row in rows]
        return [goes_on(proceed, following), following, *results[: len(state)], *filled]

    first = [goes_on(condition or true, zero), zero, *initial]
    if len(node.outputs) <= len(initial):
        return repeat_while(node, first, step)[2:]
    rows = node.call("maximum", trips, 0) if trips and not condition else repeat_while(node, first, step)[1]
    blank = _blank_rows(node, node.read_size(rows, "trips"), true, initial, body)
    return repeat_while(node, [*first, *blank], step)[2:]


@converts("Scan", since=9)
def scan(
    node: OnnxNode,
    *inputs: Operand,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Operand]:
    if not 1 <= num_scan_inputs <= len(inputs):
        raise node.invalid(f"It has {counted(len(inputs), 'input')}, and cannot scan {num_scan_inputs} of them.")
    state, sequences = list(inputs[:-num_scan_inputs]), []
    for position, tensor in enumerate(inputs[-num_scan_inputs:]):
        steps = _unstacked(node, tensor, _nth(scan_input_axes, position))
        sequences.append(steps[::-1] if _nth(scan_input_directions, position) else steps)
    if len(set(map(len, sequences))) > 1:
        raise node.invalid("The tensors that it scans differ in length.")
    scanned = []
    for elements in zip(*sequences, strict=True):
        results = body(*state, *elements)
        state = results[: len(state)]
        scanned.append(results[len(state) :])
    outputs = [
        node.stack(steps[::-1] if _nth(scan_output_directions, at) else steps, _nth(scan_output_axes, at))
        for at, steps in enumerate(zip(*scanned, strict=True))
    ]
    return [*state, *outputs]


def _nth(choices: Sequence[int], position: int) -> int:
    return choices[position] if position < len(choices) else 0


def _unstacked(node: OnnxNode, tensor: Operand, axis: int) -> list[Operand]:
    axis = node.axis(tensor, axis)
    if (length := node.static_size(tensor, axis)) > MAX_ITERATIONS:
        raise node.unsupported(f"with over {MAX_ITERATIONS:,} iterations", "A scan is unrolled: use fewer.")
    return [node.pick(tensor, step, axis) for step in range(length)]
