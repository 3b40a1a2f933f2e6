"""Functions, and the module that holds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from compiler.common.arrays import Array
from compiler.common.side import Side
from compiler.ir.dtype import DType
from compiler.ir.expr import Buffer, Var
from compiler.ir.hints import Hint
from compiler.ir.node import Node
from compiler.ir.origin import Origin
from compiler.ir.stmt import Suite


@dataclass(frozen=True, slots=True)
class Target:
    """Where a function runs. One that still holds both host and device code has a `host` too."""

    kind: Side
    host: Side | None = None


class CallingConvention(IntEnum):
    """The numbers are TVM's."""

    DEFAULT = 0  # an ordinary C function
    PACKED = 1  # takes an array of self-describing arguments, and checks them itself
    KERNEL = 2  # launched on a device, over a grid of work-items


@dataclass(frozen=True, slots=True, eq=False)
class Function(Node):
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class LoopFunction(Function):
    """Loops over buffers, like TVM's PrimFunc.

    A variable in a parameter's shape that is no parameter itself is a symbolic size, bound from the argument's shape.
    A packed function has no `params`: its Unpack statements declare them.
    """

    params: tuple[Buffer | Var, ...]
    body: Suite
    target: Target | None = None
    convention: CallingConvention = CallingConvention.DEFAULT
    device: Side | None = None  # of a host function: whose memory its global buffers are in, if not the host's
    is_host: bool = False  # must run on the host, whatever the target
    is_scheduled: bool = False
    results: tuple[str, ...] | None = None  # of a lowered graph function: the parameters that are outputs 0, 1, ...
    result_shapes: tuple[str, ...] = ()  # for each, where its shape is stored if that depends on data, or else ""
    returns: DType | None = None  # the type of the scalar that its Return statements give
    context: Side | None = None  # of a host function: the device context that its caller hands it

    @property
    def memory(self) -> Side:
        """Whose memory its global buffers are in."""
        return self.device or (self.target.kind if self.target else Side.HOST)

    def memory_of(self, buffer: Buffer) -> Side:
        """Where the host would find one of its buffers. A local one outside any kernel is the host's own."""
        return Side.HOST if buffer.on_host or buffer.scope != "global" else self.memory


class Blank(NamedTuple):
    """A constant that a text declares without its data."""

    shape: tuple[int, ...]
    dtype: DType
    origin: Origin
    between: tuple[float, float] | None = None  # where its values usually lie, if the text shows what it is for


@dataclass(frozen=True, slots=True, eq=False)
class Module:
    functions: Mapping[str, Function]
    entry: str
    constants: Mapping[str, Array] = field(default_factory=dict)  # by name
    stage: str | None = None  # from a mark in the text: the last pass that has already had its turn
    blanks: Mapping[str, Blank] = field(default_factory=dict)  # these are given data before any pass runs
    output_names: tuple[str, ...] = ()  # straight from an importer: the model's name for each result, or ""
    hints: tuple[Hint, ...] = ()  # all that its text has, if TVM is the engine

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_functions(self, functions: Iterable[Function]) -> Self:
        """This module with exactly these functions. It is the same object if they are the ones that it has."""
        listed = list(functions)
        if listed == list(self.functions.values()):
            return self
        return self.replace(functions={function.name: function for function in listed})

    def loop_functions(self) -> Iterator[LoopFunction]:
        return (function for function in self.functions.values() if isinstance(function, LoopFunction))

    def loop_function(self, name: str) -> LoopFunction:
        function = self.functions[name]
        assert isinstance(function, LoopFunction), f"{name} is not a loop function"
        return function

    def map_loop_functions(self, change: Callable[[LoopFunction], LoopFunction]) -> Self:
        functions = self.functions.values()
        return self.with_functions(change(each) if isinstance(each, LoopFunction) else each for each in functions)

    def map_bodies(self, change: Callable[[LoopFunction], Suite]) -> Self:
        """Gives each loop function a new body. A function whose statements come back as they were is kept."""

        def with_new_body(function: LoopFunction) -> LoopFunction:
            body = change(function)
            return function if body == function.body else function.replace(body=body)

        return self.map_loop_functions(with_new_body)
