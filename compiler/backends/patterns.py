"""Small trees of operators that a library can compute at once, and the search for them in a graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from compiler.ir import graph as g
from compiler.ir.expr import Buffer
from compiler.ir.origin import Origin
from compiler.ir.stmt import Suite
from compiler.ops.loops import Tensor


@dataclass(frozen=True)
class Call:
    """A call of one operator. Each argument is another call, or a name that stands for any tensor."""

    operator: str
    args: tuple[Call | str, ...]
    where: Callable[[g.CallOperator], bool] = lambda call: True


@dataclass(frozen=True)
class Pattern:
    name: str
    tree: Call
    accepts: Callable[[Mapping[str, g.TensorType], g.TensorType], bool]  # given the named tensors and the result
    generate: Callable[[Mapping[str, Tensor], Buffer, Origin], Suite]  # statements that fill the result's buffer


@dataclass
class Match:
    pattern: Pattern
    members: list[g.Binding] = field(default_factory=list)  # each after those that it reads
    inputs: dict[str, g.Operand] = field(default_factory=dict)

    @property
    def root(self) -> g.Binding:
        return self.members[-1]


def find_matches(body: g.Body, patterns: Sequence[Pattern]) -> list[Match]:
    """Matches that share no binding, in the body's order. Only a match's last value is read outside it."""
    values = (*(binding.value for binding in body.bindings), body.result)
    reads = Counter(var for value in values for var in g.variables_read(value))
    read_once: dict[g.Operand, g.Binding] = {each.var: each for each in body.bindings if reads[each.var] == 1}

    def fits(tree: Call, binding: g.Binding, match: Match) -> bool:
        call = binding.value
        if not isinstance(call, g.CallOperator) or (call.operator, len(call.args)) != (tree.operator, len(tree.args)):
            return False
        for wanted, arg in zip(tree.args, call.args, strict=True):
            if isinstance(wanted, str):
                match.inputs[wanted] = arg
            elif arg not in read_once or not may_hide(arg, binding.var) or not fits(wanted, read_once[arg], match):
                return False
        match.members.append(binding)
        return tree.where(call)

    matches: list[Match] = []
    taken: set[g.Binding] = set()
    for binding in reversed(body.bindings):
        for pattern in () if binding in taken else patterns:
            if fits(pattern.tree, binding, match := Match(pattern)) and _is_accepted(match):
                matches.append(match)
                taken.update(match.members)
                break
    return matches[::-1]


def cover(body: g.Body, patterns: Sequence[Pattern]) -> list[Match]:
    """The matches, if together they are the whole body. Otherwise none."""
    matches = find_matches(body, patterns)
    return matches if sum(len(match.members) for match in matches) == len(body.bindings) else []


def may_hide(inner: g.Operand, reader: g.GraphVar) -> bool:
    """Whether a value can vanish into its reader's group and take no word about devices with it."""
    return not any(g.devices_of(inner.type)) or g.devices_of(inner.type) == g.devices_of(reader.type)


def _is_accepted(match: Match) -> bool:
    types = {name: each.type for name, each in match.inputs.items() if isinstance(each.type, g.TensorType)}
    result = match.root.var.type
    return len(types) == len(match.inputs) and isinstance(result, g.TensorType) and match.pattern.accepts(types, result)
