"""The methods of `sch`: TVM's names and signatures, and how their arguments reach our primitives.

A primitive's parameters have TVM's names, and their annotations say what each accepts.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from typing import Any

from compiler.frontends.schedule.annotations import Annotations
from compiler.frontends.schedule.limits import ScheduleLimits
from compiler.frontends.schedule.python import bounded, items_of
from compiler.frontends.schedule.sampling import Sampler
from compiler.frontends.schedule.values import (
    Handle,
    Method,
    Mistake,
    NoLoop,
    Outside,
    ScheduleFunction,
    TheSchedule,
    kind_of,
)
from compiler.frontends.tvmscript.scope import suggestion
from compiler.ir import build
from compiler.ir.expr import Var
from compiler.schedule import (
    alignment,
    axes,
    blockize,
    border,
    caching,
    compose,
    decompose,
    inline,
    layout,
    loops,
    moving,
    nests,
    padding,
    queries,
    reindex,
    rfactor,
    shifting,
    storage,
    threads,
)
from compiler.schedule.layout import IndexMap
from compiler.schedule.state import BlockName, Refusal, Schedule
from compiler.schedule.workbench import Workbench

_PRIMITIVES: list[Callable[..., Any]] = [
    loops.split,
    loops.fuse,
    loops.reorder,
    loops.add_unit_loop,
    alignment.align_loop,
    shifting.shift_last_tile,
    nests.merge,
    nests.loop_partition,
    threads.bind,
    threads.parallel,
    threads.vectorize,
    threads.unroll,
    threads.auto_unroll,
    threads.keep_rolled,
    threads.double_buffer,
    caching.cache_read,
    caching.cache_write,
    caching.cache_inplace,
    caching.read_at,
    caching.write_at,
    reindex.reindex,
    reindex.reindex_cache_read,
    reindex.reindex_cache_write,
    storage.set_scope,
    storage.storage_align,
    moving.compute_at,
    moving.reverse_compute_at,
    inline.compute_inline,
    inline.reverse_compute_inline,
    decompose.decompose_reduction,
    compose.compose_reduction,
    rfactor.rfactor,
    layout.transform_layout,
    axes.transform_block_layout,
    axes.reorder_block_iter_var,
    blockize.blockize,
    padding.pad_einsum,
    border.decompose_padding,
    border.can_decompose_padding,
    queries.get_loops,
    queries.get_child_blocks,
    queries.get_producers,
    queries.get_consumers,
    queries.get_output_blocks,
]
_BY_NAME = {function.__name__: function for function in _PRIMITIVES}
_IGNORED = ("enter_postproc", "show", "remove_rv")  # they change no code in TVM either
_NOT_SUPPORTED = (
    *("tensorize", "cache_index", "rolling_buffer", "fuse_reduction_epilogue", "set_axis_separator"),
    *("unsafe_set_dtype", "unsafe_hide_buffer_access", "copy", "get_sref", "has_block"),
)


def _is_loop(value: Any) -> bool:
    return isinstance(value, Var)


def _is_block(value: Any) -> bool:
    return isinstance(value, BlockName)


def _is_factor(value: Any) -> bool:
    return value is None or type(value) is int


def _list_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple) and all(map(test, value))


_ACCEPTED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "Var": ("a loop", _is_loop),
    "BlockName": ("a block", _is_block),
    "BlockName | Var": ("a block or a loop", lambda value: _is_loop(value) or _is_block(value)),
    "Sequence[BlockName]": ("a list of blocks", _list_of(_is_block)),
    "Var | Sequence[BlockName]": (
        "a loop or a list of blocks",
        lambda value: _is_loop(value) or _list_of(_is_block)(value),
    ),
    "str": ("a string", lambda value: isinstance(value, str)),
    "int": ("an integer", lambda value: type(value) is int),
    "bool": ("True or False", lambda value: isinstance(value, int)),
    "int | str": ("a buffer's number or name", lambda value: type(value) in (int, str)),
    "Sequence[int]": ("a list of integers", _list_of(lambda item: type(item) is int)),
    "Sequence[int | None]": ("a list of integers and None", _list_of(_is_factor)),
    "float | None": ("a number", lambda value: value is None or isinstance(value, int | float)),
    "IndexMap": ("a lambda", lambda value: isinstance(value, IndexMap)),
    "BufferChoice": ('("read", 0), ("write", 0) or a name', lambda value: isinstance(value, str | tuple)),
}
_ACCEPTED["BlockName | Var | Suite"] = _ACCEPTED["BlockName | Var"]


class Methods:
    def __init__(self, bench: Workbench, call: Callable[[Any, list[Any], dict[str, Any]], Any]) -> None:
        self.bench, self.call_closure = bench, call
        self.limits = ScheduleLimits()
        self.annotations = Annotations(bench, self.get_block)
        self.sampler = Sampler(bench, self.get_block)
        self._own: dict[str, Callable[..., Any]] = {
            "get_block": self.get_block,
            "get_sblock": self.get_block,
            "work_on": self.work_on,
            "annotate": self.annotations.annotate,
            "unannotate": self.annotations.unannotate,
            "annotate_buffer_access": self.annotations.annotate_buffer_access,
            "get": _get,
            "seed": self.sampler.seed,
            "fork_seed": self.sampler.fork_seed,
            "sample_perfect_tile": self.sampler.sample_perfect_tile,
            "sample_partitioned_tile": self.sampler.sample_partitioned_tile,
            "sample_categorical": self.sampler.sample_categorical,
            "sample_compute_location": self.sampler.sample_compute_location,
        }

    def parameters(self) -> dict[str, list[inspect.Parameter] | None]:
        """Those of each method of `sch`. None for one that is ignored."""
        found = {name: [*inspect.signature(each).parameters.values()][1:] for name, each in _BY_NAME.items()}
        found |= {name: [*inspect.signature(each).parameters.values()] for name, each in self._own.items()}
        return {**found, **dict.fromkeys(_IGNORED)}

    def attribute(self, owner: Any, name: str) -> Any:
        match owner:
            case Outside(path):
                return Outside(f"{path}.{name}"[:200])
            case TheSchedule() if name in ("mod", "trace"):
                return Outside(f"sch.{name}")
            case TheSchedule() if name in _NOT_SUPPORTED:
                fix = "Leave this step out. The manual lists the primitives, under Schedules."
                raise Mistake("unsupported", f"lowerlab does not support the primitive `{name}`.", fix)
            case TheSchedule() if name in (*_BY_NAME, *self._own, *_IGNORED):
                return Method(owner, name)
            case TheSchedule():
                fix = suggestion(name, [*_BY_NAME, *self._own]) or "The manual lists them, under Schedules."
                raise Mistake("undefined-name", f"A schedule has no method `{name}`.", fix)
            case list() if name in ("append", "extend"):
                return Method(owner, name)
            case Handle(sch, Var() as loop) if name == "extent":
                return _constant_extent(sch, loop)
            case int() if name == "value":
                return owner
        raise Mistake("unsupported", f"A schedule cannot ask {kind_of(owner)} for `{name}`.", "Write the value itself.")

    def call(self, method: Method, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(method.owner, list):
            method.owner.extend(args if method.name == "append" else items_of(args[0] if args else None))
            bounded(method.owner)
            return None
        if method.name in _IGNORED:
            return None
        if method.name in self._own:
            _bound(method.name, inspect.signature(self._own[method.name]), args, keywords)
            return self._own[method.name](*args, **keywords)
        place = keywords.get("loop", args[1] if args[1:] else None)
        if isinstance(place, NoLoop) and method.name in ("compute_at", "reverse_compute_at"):
            instead = inline.compute_inline if method.name == "compute_at" else inline.reverse_compute_inline
            return self.apply(instead, args[:1] or [keywords.get("block")], {}) if place.is_inlined else None
        return self.apply(_BY_NAME[method.name], args, _in_our_words(method.name, keywords))

    def apply(self, function: Callable[..., Any], args: list[Any], keywords: dict[str, Any]) -> Any:
        _, *parameters = inspect.signature(function).parameters.values()
        bound = _bound(function.__name__, inspect.Signature(parameters), args, keywords)
        owners: set[Schedule] = set()
        for name, value in bound.arguments.items():
            parameter = bound.signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(self.argument(parameter, each, owners) for each in value)
            else:
                bound.arguments[name] = self.argument(parameter, value, owners)
        if len(owners) != 1:
            raise Refusal("it needs loops or blocks, all of one function", "Take them from one `get_loops`.")
        sch = owners.pop()
        sch.line, count = self.bench.line, len(sch.steps)
        named = {name: bound.arguments[name] for name in keywords}
        result = function(sch, *bound.args[: len(args)], **named)
        self.bench.steps += sch.steps[count:]
        if len(sch.steps) > count:
            self.limits.check(sch, len(self.bench.steps))
        if isinstance(result, list):
            return [Handle(sch, each) for each in result]
        return Handle(sch, result) if isinstance(result, Var | BlockName) else result

    def argument(self, parameter: inspect.Parameter, given: Any, owners: set[Schedule]) -> Any:
        def unwrap(value: Any) -> Any:
            if isinstance(value, str) and "BlockName" in parameter.annotation:
                value = self.get_block(value)
            if isinstance(value, Handle):
                owners.add(value.sch)
                return value.target
            if isinstance(value, ScheduleFunction):
                return IndexMap(ast.unparse(value.node), lambda indices: self.call_closure(value, list(indices), {}))
            return type(value)(map(unwrap, value)) if isinstance(value, list | tuple) else value

        wanted, accepts = _ACCEPTED[parameter.annotation]
        if not accepts(value := unwrap(given)):
            is_packed = isinstance(given, list) and parameter.kind is parameter.VAR_POSITIONAL
            fix = "Unpack the list with `*`." if is_packed else f"Give {wanted}."
            raise Refusal(f"`{parameter.name}` must be {wanted}, but is {kind_of(given)}", fix)
        return value

    def get_block(self, name: Any, func_name: Any = None) -> Handle:
        if not isinstance(name, str) or not isinstance(func_name, str | None):
            raise Refusal("a block and a function are named by strings", 'Write `sch.get_block("C")`.')
        sch = self.bench.holding(name, func_name)
        if name != "root":
            sch.block(BlockName(name))
        return Handle(sch, BlockName(name))

    def work_on(self, func_name: Any) -> None:
        self.bench.working_on = self.bench.schedule(str(func_name)).function.name


def _bound(
    name: str, signature: inspect.Signature, args: list[Any], keywords: dict[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **keywords)
    except TypeError as error:
        fix = f"Write `sch.{name}({', '.join(signature.parameters)})`."
        raise Mistake("syntax", f"These arguments do not fit `{name}`: {error}.", fix) from None


def _in_our_words(method: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Simplify removes unit iterators in any case, and an index map is always checked."""
    idle = ["preserve_unit_iters", "assume_injective_transform"]
    idle += [] if keywords.get("disable_predication") else ["disable_predication"]
    idle += [name for name in ("axis_separators", "consumer_blocks") if not keywords.get(name)]
    keywords = {name: value for name, value in keywords.items() if name not in idle}
    if method == "split" and "factor" in keywords:
        keywords["factors"] = [None, keywords.pop("factor")]
    elif method == "split" and "nparts" in keywords:
        keywords["factors"] = [keywords.pop("nparts"), None]
    return {name: value for name, value in keywords.items() if value is not None or name == "factors"}


def _get(rand_var_or_sref: Any) -> Any:
    return rand_var_or_sref


def _constant_extent(sch: Schedule, loop: Var) -> int:
    extent = build.int_value(build.extent(sch.loop(loop)))
    if extent is None:
        raise Refusal(f"the length of `{loop.name}` is not a constant", "Use `None` as a factor of the split.")
    return extent
