"""Graph functions: whole tensors flowing through operators, like TVM's Relax.

A function is a list of bindings, and so is a branch. Calls, which compute, stand only at the right of a binding.
Their arguments are operands, which merely name values that exist already. Nothing is ever modified in place.

A static size is a `build.index` constant. A symbolic size is an int64 `Var` that belongs to one function, whose
parameters' types bind it afresh at each call. A size that depends on data is bound further down, by a `ReadSize`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from compiler.common.side import Side
from compiler.ir.dtype import DType
from compiler.ir.expr import Expr, Var
from compiler.ir.module import Function, Module
from compiler.ir.node import Node
from compiler.ir.origin import Origin
from compiler.ir.visit import find


@dataclass(frozen=True, slots=True, eq=False)
class TensorType:
    shape: tuple[Expr, ...]
    dtype: DType
    device: Side | None = None  # before PlanDevices, None leaves it open; afterwards it means the target


@dataclass(frozen=True, slots=True, eq=False)
class ScalarType:
    """A plain number that the host holds. `count: R.Prim(value="n")` has the value `n`, and so binds that size."""

    dtype: DType
    value: Expr | None = None


@dataclass(frozen=True, slots=True, eq=False)
class TupleType:
    fields: tuple[GraphType, ...]


GraphType: TypeAlias = TensorType | ScalarType | TupleType


@dataclass(frozen=True, slots=True, eq=False)
class GraphVar(Node):
    """A parameter, or the result of a binding. It is one object wherever it is used."""

    name: str
    type: GraphType


@dataclass(frozen=True, slots=True, eq=False)
class Constant(Node):
    """The array that `Module.constants` holds under this name."""

    name: str
    type: TensorType


@dataclass(frozen=True, slots=True, eq=False)
class Number(Node):
    """A constant tensor of rank 0, such as `R.const(0.5, "float32")`."""

    value: Expr  # an IntConst or a FloatConst

    @property
    def type(self) -> TensorType:
        return TensorType((), self.value.dtype)


@dataclass(frozen=True, slots=True, eq=False)
class Scalar(Node):
    """An expression of symbolic sizes, as a value: `R.prim_value(n * 2)`."""

    value: Expr

    @property
    def type(self) -> ScalarType:
        return ScalarType(self.value.dtype, self.value)


@dataclass(frozen=True, slots=True, eq=False)
class Tuple(Node):
    fields: tuple[Operand, ...]

    @property
    def type(self) -> TupleType:
        return TupleType(tuple(field.type for field in self.fields))


@dataclass(frozen=True, slots=True, eq=False)
class Item(Node):
    source: Operand  # a tuple
    index: int

    @property
    def type(self) -> GraphType:
        whole = self.source.type
        assert isinstance(whole, TupleType), "only a tuple has items"
        return whole.fields[self.index]


Operand: TypeAlias = GraphVar | Constant | Number | Scalar | Tuple | Item


@dataclass(frozen=True, slots=True, eq=False)
class IndexLambda:
    """An attribute that says where each element goes, such as `lambda i, j: (j // 4, i, j % 4)`."""

    params: tuple[Var, ...]
    results: tuple[Expr, ...]  # of the parameters alone


@dataclass(frozen=True, slots=True, eq=False)
class CallOperator(Node):
    """Applies an operator of `compiler/ops`, named as in Relax: "add", "nn.conv2d"."""

    operator: str
    args: tuple[Operand, ...]  # tensors, or one tuple of them for an operator such as "concat"
    attributes: Mapping[str, Any]  # all of them, defaults included: plain values, dtypes, sizes, tuples, index maps
    at_default: frozenset[str] = frozenset()  # the attributes that go without saying


@dataclass(frozen=True, slots=True, eq=False)
class CallLoops(Node):
    """`R.call_tir`: allocates the result, and calls a loop function with `args`, the result's tensors and `sizes`."""

    function: str
    args: tuple[Operand, ...]  # tensors and scalars
    result: GraphType  # a tensor, or a tuple of tensors
    sizes: tuple[Expr, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class CallGraph(Node):
    """Calls another graph function of the module. Calls never form a cycle."""

    function: str
    args: tuple[Operand, ...]


@dataclass(frozen=True, slots=True, eq=False)
class CallHost(Node):
    """Calls a loop function that runs on the host and returns a scalar."""

    function: str
    args: tuple[Operand, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Place(Node):
    """Its one argument's value, with something said about devices.

    `to_vdevice` copies it there. `hint_on_device` says that it is there, and so is whatever reads the result.
    Relay's `on_device` says only that it is computed there: a reader elsewhere gets a copy.
    """

    how: Literal["to_vdevice", "hint_on_device", "on_device"]
    args: tuple[Operand, ...]
    device: Side


@dataclass(frozen=True, slots=True, eq=False)
class MatchCast(Node):
    """Its one argument, a tensor, under other names for its sizes. That they are equal is checked when it runs."""

    args: tuple[Operand, ...]
    shape: tuple[Expr, ...]


@dataclass(frozen=True, slots=True, eq=False)
class AssertOp(Node):
    """`R.assert_op`: stops the program unless its one argument, a condition, holds. It gives an empty tuple."""

    args: tuple[Operand, ...]
    message: str


@dataclass(frozen=True, slots=True, eq=False)
class ReadSize(Node):
    """`n = R.read_size(count)`: the host reads the one integer in a tensor. It is a size for the rest of the body."""

    args: tuple[Operand, ...]
    size: Var


@dataclass(frozen=True, slots=True, eq=False)
class Branch(Node):
    """A side of an `if`, or the body of a loop. It may read the variables around it, and its own stay inside."""

    bindings: tuple[Binding, ...]
    result: Operand
    return_origin: Origin


@dataclass(frozen=True, slots=True, eq=False)
class IfElse(Node):
    """A condition is a bool scalar or a bool tensor of rank 0. The branches give tensors of the same types."""

    condition: Operand
    then: Branch
    otherwise: Branch

    @property
    def branches(self) -> tuple[Branch, Branch]:
        return self.then, self.otherwise

    @property
    def args(self) -> tuple[Operand, ...]:
        """The condition, and the variables that the branches read from outside."""
        return (self.condition, *_read_from_outside(self.branches))


@dataclass(frozen=True, slots=True, eq=False)
class WhileLoop(Node):
    """`state = initial`, and then `while state[0]: state = body`. It gives the last state.

    The state is a tuple of tensors whose types never change. The first is a single bool.
    """

    initial: Operand
    state: GraphVar  # as the body reads it
    body: Branch

    @property
    def branches(self) -> tuple[Branch]:
        return (self.body,)

    @property
    def args(self) -> tuple[Operand, ...]:
        """The first state, and the variables that the body reads from outside."""
        return (self.initial, *(var for var in _read_from_outside(self.branches) if var is not self.state))


def _read_from_outside(branches: Sequence[Branch]) -> dict[GraphVar, None]:
    outer: dict[GraphVar, None] = {}
    for branch in branches:
        own = {binding.var for binding in branch.bindings}
        for value in (*(binding.value for binding in branch.bindings), branch.result):
            outer |= {var: None for var in variables_read(value) if var not in own}
    return outer


Control: TypeAlias = IfElse | WhileLoop
HostStep: TypeAlias = CallHost | AssertOp | ReadSize | Control  # the host's own work, whatever the target
GraphCall: TypeAlias = CallOperator | CallLoops | CallGraph | Place | MatchCast | HostStep


@dataclass(frozen=True, slots=True, eq=False)
class Binding(Node):
    var: GraphVar
    value: GraphCall | Operand


@dataclass(frozen=True, slots=True, eq=False)
class GraphFunction(Function):
    """Every variable has its type from the moment that it is read. The entry takes no tuple, and returns no scalar."""

    params: tuple[GraphVar, ...]
    bindings: tuple[Binding, ...]
    result: Operand
    return_origin: Origin
    is_primitive: bool = False  # a group of calls that is to become one loop function
    composite: str | None = None  # the pattern that its calls were found to match, such as "clblast.dense"
    codegen: str | None = None  # the external library that it is meant for
    unannotated: frozenset[GraphVar] = frozenset()  # variables whose type the text does not show yet

    @property
    def is_group(self) -> bool:
        """Whether its calls are meant to stay together, on one device."""
        return self.is_primitive or bool(self.composite or self.codegen)


Body: TypeAlias = GraphFunction | Branch


def branches_of(value: GraphCall | Operand) -> tuple[Branch, ...]:
    return value.branches if isinstance(value, Control) else ()


def own_args(call: GraphCall) -> tuple[Operand, ...]:
    """Its arguments, leaving out what only its branches read."""
    if isinstance(call, Control):
        return (call.condition if isinstance(call, IfElse) else call.initial,)
    return call.args


def bodies(body: Body) -> Iterator[Body]:
    """The body, and every branch inside it."""
    yield body
    for binding in body.bindings:
        for branch in branches_of(binding.value):
            yield from bodies(branch)


def all_bindings(body: Body) -> Iterator[Binding]:
    """In the order that they finish: a branch's come before that of their `if` or loop."""
    for binding in body.bindings:
        for branch in branches_of(binding.value):
            yield from all_bindings(branch)
        yield binding


def graph_functions(module: Module) -> Iterator[GraphFunction]:
    return (function for function in module.functions.values() if isinstance(function, GraphFunction))


def module_bindings(module: Module) -> Iterator[Binding]:
    return (binding for function in graph_functions(module) for binding in all_bindings(function))


def graph_function(module: Module, name: str) -> GraphFunction:
    function = module.functions[name]
    assert isinstance(function, GraphFunction), f"{name} is not a graph function"
    return function


def leaf_types(whole: GraphType) -> list[TensorType | ScalarType]:
    """The type with its tuples flattened, depth first: the order of a function's outputs."""
    if isinstance(whole, TupleType):
        return [leaf for field in whole.fields for leaf in leaf_types(field)]
    return [whole]


def placed(whole: GraphType, devices: Iterator[Side | None]) -> GraphType:
    """The type with its tensors on these devices, one for each of its leaves."""
    if isinstance(whole, TupleType):
        return TupleType(tuple(placed(field, devices) for field in whole.fields))
    device = next(devices)
    return TensorType(whole.shape, whole.dtype, device) if isinstance(whole, TensorType) else whole


def devices_of(whole: GraphType) -> list[Side | None]:
    """One for each leaf. A scalar has none: the host holds it, and hands it to any kernel."""
    return [leaf.device if isinstance(leaf, TensorType) else None for leaf in leaf_types(whole)]


def _named_by(value: GraphCall | Operand) -> Iterator[Operand]:
    match value:
        case GraphVar() | Constant() | Number() | Scalar():
            yield value
        case Item(source):
            yield from _named_by(source)
        case _:
            for operand in value.fields if isinstance(value, Tuple) else value.args:
                yield from _named_by(operand)


def variables_read(value: GraphCall | Operand) -> Iterator[GraphVar]:
    """The variables that a binding's value reads, once for each time that it names them."""
    return (each for each in _named_by(value) if isinstance(each, GraphVar))


def live_bindings(
    bindings: Sequence[Binding], result: Operand, stays: Callable[[GraphCall | Operand], bool]
) -> list[Binding]:
    """The bindings that the result depends on, those whose value `stays` regardless, and all that these read."""
    live: set[GraphVar | Var] = {*variables_read(result), *variables_in(sizes_in(result.type))}
    reads_sizes, kept = any(isinstance(binding.value, ReadSize) for binding in bindings), []
    for binding in reversed(bindings):
        value = binding.value
        if binding.var in live or (isinstance(value, ReadSize) and value.size in live) or stays(value):
            live.update(variables_read(value))
            kept.append(binding)
            if reads_sizes:
                inner = (each for branch in branches_of(value) for each in all_bindings(branch))
                live.update(variables_in([size for each in (binding, *inner) for size in sizes_used(each)]))
    return kept[::-1]


def constants_read(value: GraphCall | Operand) -> Iterator[Constant]:
    """The constants that a binding's value names, leaving out those in its branches."""
    return (each for each in _named_by(value) if isinstance(each, Constant))


def item(source: Operand, index: int) -> Operand:
    """An item of a tuple, taken straight from it where the tuple is written out."""
    return source.fields[index] if isinstance(source, Tuple) else Item(source, index, origin=source.origin)


def items(source: Operand) -> list[Operand]:
    whole = source.type
    assert isinstance(whole, TupleType), "only a tuple has items"
    return [item(source, index) for index in range(len(whole.fields))]


def leaves(operand: Operand) -> list[Operand]:
    """The operand with its tuples flattened, in the order of `leaf_types`."""
    if isinstance(operand.type, TupleType):
        return [leaf for field in items(operand) for leaf in leaves(field)]
    return [operand]


def map_leaves(operand: Operand, change: Callable[[Operand], Operand]) -> Operand:
    if not isinstance(operand.type, TupleType):
        return change(operand)
    return Tuple(tuple(map_leaves(field, change) for field in items(operand)), origin=operand.origin)


def name_of(operand: Operand) -> str:
    if isinstance(operand, Item):
        return f"{name_of(operand.source)}_{operand.index}"
    return operand.name if isinstance(operand, GraphVar | Constant) else "const"


def sizes_in(*types: GraphType) -> tuple[Expr, ...]:
    """Every size in the types, and every scalar's value that they give."""
    found: list[Expr] = []
    for leaf in leaf_types(TupleType(types)):
        found.extend(leaf.shape if isinstance(leaf, TensorType) else [leaf.value] if leaf.value else [])
    return tuple(found)


def sizes_used(binding: Binding) -> list[Expr]:
    """The sizes that a binding names itself, leaving out those of its branches."""

    def within(attribute: Any) -> list[Expr]:
        if isinstance(attribute, tuple):
            return [size for each in attribute for size in within(each)]
        return [attribute] if isinstance(attribute, Expr) else []

    value = binding.value
    args = value.args if isinstance(value, GraphCall) else ()
    named = tuple(value.attributes.values()) if isinstance(value, CallOperator) else getattr(value, "sizes", ())
    return [*sizes_in(binding.var.type, *(arg.type for arg in args)), *within(named)]


def variables_in(sizes: Sequence[Expr]) -> list[Var]:
    return list(dict.fromkeys(find(tuple(sizes), Var)))


def has_any_size(sizes: Iterable[Var], *types: GraphType) -> bool:
    """Whether one of these variables occurs in the shape or the value of one of the types."""
    return not set(variables_in(sizes_in(*types))).isdisjoint(sizes)


def size_variables(function: GraphFunction) -> list[Var]:
    """The function's symbolic sizes: in the order that its parameters name them, and then those that it reads."""
    return [*variables_in(sizes_in(*(param.type for param in function.params))), *sizes_read(function)]


def sizes_read(body: Body) -> list[Var]:
    return [binding.value.size for binding in all_bindings(body) if isinstance(binding.value, ReadSize)]


def has_flat_signature(function: GraphFunction) -> bool:
    """Whether its parameters could be a loop function's: tensors, and scalars that are at most one size each."""
    types = [param.type for param in function.params]
    values = [each.value for each in types if isinstance(each, ScalarType) and each.value]
    plain = all(isinstance(value, Var) for value in values) and len(set(values)) == len(values)
    return plain and not any(isinstance(each, TupleType) for each in types)
