"""Small trees of operators that a library can compute at once, and the search for them in a graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from compiler.ir import graph as g
from compiler.ir.expr import Buffer
from compiler.ir.origin import Origin
from compiler.ir.stmt import Suite
from compiler.ops.loops import Tensor
from compiler.ops.table import label


@dataclass(frozen=True)
class CallPattern:
    """A call of one operator. Each argument is another call, or a name that stands for any tensor."""

    operator: str
    args: tuple[CallPattern | str, ...]
    objection: Callable[[g.CallOperator], str] = lambda call: ""  # to its attributes, to follow its result's name


class MatchedTensor(NamedTuple):
    """A tensor of a match, as the program calls it."""

    label: str
    type: g.TensorType


@dataclass(frozen=True)
class Pattern:
    name: str
    tree: CallPattern
    objection: Callable[
        [Mapping[str, MatchedTensor], MatchedTensor], str
    ]  # to the named tensors and the result. Empty if it has none
    generate: Callable[[Mapping[str, Tensor], Buffer, Origin], Suite]  # statements that fill the result's buffer


@dataclass
class Match:
    pattern: Pattern
    members: list[g.Binding] = field(default_factory=list)  # each after those that it reads
    inputs: dict[str, g.Operand] = field(default_factory=dict)
    obstacles: list[str] = field(default_factory=list)  # with any, the operators are right but it is a near miss

    @property
    def root(self) -> g.Binding:
        return self.members[-1]


def find_matches(body: g.Body, patterns: Sequence[Pattern]) -> tuple[list[Match], list[Match]]:
    """Matches that share no binding, and near misses, in the body's order. Only a match's result is read outside."""
    values = (*(binding.value for binding in body.bindings), body.result)
    reads = Counter(var for value in values for var in g.variables_read(value))
    producers: dict[g.Operand, g.Binding] = {each.var: each for each in body.bindings}

    def fits(tree: CallPattern, binding: g.Binding, match: Match) -> bool:
        call = binding.value
        if not isinstance(call, g.CallOperator) or (call.operator, len(call.args)) != (tree.operator, len(tree.args)):
            return False
        for wanted, arg in zip(tree.args, call.args, strict=True):
            if isinstance(wanted, str):
                match.inputs[wanted] = arg
            elif arg not in producers or not fits(wanted, producers[arg], match):
                return False
            elif reads[producers[arg].var] > 1:
                match.obstacles.append(f"{label(arg)} is read more than once, and the library would never store it")
            elif not may_hide(arg, binding.var):
                match.obstacles.append(
                    f"{label(arg)} is placed on a device, and `{binding.var.name}` is not placed there"
                )
        match.members.append(binding)
        if objection := tree.objection(call):
            match.obstacles.append(f"`{binding.var.name}` {objection}")
        return True

    matches: list[Match] = []
    misses: list[Match] = []
    taken: set[g.Binding] = set()
    for binding in reversed(body.bindings):
        for pattern in () if binding in taken else patterns:
            if not fits(pattern.tree, binding, match := Match(pattern)):
                continue
            if not match.obstacles and (objection := _objection_to_types(match)):
                match.obstacles.append(objection)
            (misses if match.obstacles else matches).append(match)
            if not match.obstacles:
                taken.update(match.members)
                break
    return matches[::-1], misses[::-1]


def left_out(body: g.Body, matches: Sequence[Match], misses: Sequence[Match]) -> dict[g.Binding, str]:
    """The bindings that no match holds, each with the reason: that of its smallest near miss, if it has one."""
    taken = {member for match in matches for member in match.members}
    near = {member: miss for miss in reversed(misses) for member in miss.members}
    near |= {miss.root: miss for miss in reversed(misses)}

    def why(binding: g.Binding) -> str:
        if miss := near.get(binding):
            return f"the operators are those of `{miss.pattern.name}`, but {miss.obstacles[0]}"
        if isinstance(binding.value, g.CallOperator):
            return f"no pattern fits this `{binding.value.operator}`"
        return "it is not the result of an operator"

    return {binding: why(binding) for binding in body.bindings if binding not in taken}


def cover(body: g.Body, patterns: Sequence[Pattern]) -> list[Match] | str:
    """The matches, if together they are the whole body. Otherwise why they are not."""
    matches, misses = find_matches(body, patterns)
    for binding, why in left_out(body, matches, misses).items():
        return f"for `{binding.var.name}`, {why}"
    return matches or "it computes nothing"


def may_hide(inner: g.Operand, reader: g.GraphVar) -> bool:
    """Whether a value can vanish into its reader's group and take no word about devices with it."""
    return not any(g.devices_of(inner.type)) or g.devices_of(inner.type) == g.devices_of(reader.type)


def _objection_to_types(match: Match) -> str:
    named = []
    for operand in (*match.inputs.values(), match.root.var):
        if not isinstance(operand.type, g.TensorType):
            return f"{label(operand)} is not a tensor"
        name = f"`{operand.name}`" if isinstance(operand, g.Constant) else label(operand)
        named.append(MatchedTensor(name, operand.type))
    return match.pattern.objection(dict(zip(match.inputs, named[:-1], strict=True)), named[-1])
