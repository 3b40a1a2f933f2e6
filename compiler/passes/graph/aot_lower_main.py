from __future__ import annotations

from collections.abc import Sequence

from compiler.analysis.facts import MAX_SIZE
from compiler.common.side import Side
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import BOOL, INT64
from compiler.ir.expr import And, Buffer, Expr, LessEqual
from compiler.ir.module import LoopFunction, Module, Target
from compiler.ir.origin import Origin, unsupported
from compiler.ir.signature import with_size_parameters, written_parameters
from compiler.ir.stmt import Allocate, Assert, CallFunction, Copy, If, Let, Return, Suite, While
from compiler.ir.visit import map_statements, used_vars
from compiler.ir.writer import Names
from compiler.ops.calls import as_loop_call
from compiler.ops.rewrite import only_calls
from compiler.ops.sizes import as_size, shape_text, volume
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND
from compiler.passes.graph.fuse_tir import GROUPS_MERGED
from compiler.passes.graph.inline_functions import INLINED
from compiler.passes.graph.legalize_ops import LEGALIZED
from compiler.passes.graph.storage import OpenOutput, Storage
from compiler.passes.split.conventions import with_call_type, with_contexts

ONLY_LOOP_FUNCTIONS = Invariant(
    "only loop functions",
    lambda module: next(g.graph_functions(module), None),
    "This is still a graph function, and code is generated only for loop functions.",
    "turned the graph into a host function that allocates memory and calls the loop functions in order.",
)


@compiler_pass(
    "AOTLowerMain", requires=[LEGALIZED, INLINED, GROUPS_MERGED, TARGETS_BOUND], ensures=[ONLY_LOOP_FUNCTIONS]
)
def lower_main(module: Module, context: Context) -> Module:
    """Turn the graph into a host program: allocate, call, allocate, call.

    Many frameworks keep the graph, and walk it with an interpreter on every run. Ahead-of-time compilation does that
    walk once, now, and writes down the calls. Values become memory here: each tensor in between gets an allocation, a
    reshape becomes a view, and the constants and the outputs become parameters, which the caller allocates. An `if`
    becomes the host's own, so only the chosen branch's kernels are launched. A size that depends on data is a plain
    variable, and whatever has that size is allocated only after the host has read it.

    The call type says how the arguments travel. An unpacked call passes bare pointers, which carry no shapes, so each
    symbolic size becomes a parameter of its own. A cpacked call passes an array of arguments that describe themselves,
    and the callee checks them. A packed call does that too, after looking the callee up by name. Whichever it is, only
    the functions that queue work on the device are handed its context.
    """
    entry = module.functions[module.entry]
    lowered = {each.name: with_size_parameters(each) for each in module.loop_functions() if each is not entry}
    if isinstance(entry, g.GraphFunction):
        lowered[entry.name] = _HostProgram(only_calls(entry), module, lowered, context.target).function
    elif isinstance(entry, LoopFunction) and entry.returns:
        lowered[entry.name] = with_result_parameter(entry, module)
    functions = (lowered.get(name, function) for name, function in module.functions.items())
    module = module.with_functions(function for function in functions if isinstance(function, LoopFunction))
    module = with_call_type(module, context.options.call_type)
    return with_contexts(module) if isinstance(entry, g.GraphFunction) else module


def with_result_parameter(entry: LoopFunction, module: Module) -> LoopFunction:
    """Only memory leaves the entry, so the scalar that it returns becomes its one output."""
    assert entry.returns is not None
    if written_parameters(module, entry):
        raise unsupported(
            entry.origin, "an entry that both writes a buffer and returns a value", "Store the value too."
        )
    result = Buffer(Names(param.name for param in entry.params).fresh("result"), (), entry.returns, origin=entry.origin)
    body = map_statements(
        entry.body, lambda stmt: build.store(result, (), stmt.value, stmt.origin) if isinstance(stmt, Return) else stmt
    )
    return entry.replace(params=(*entry.params, result), body=body, results=(result.name,), returns=None)


class _HostProgram:
    def __init__(self, entry: g.GraphFunction, module: Module, called: dict[str, LoopFunction], target: Target) -> None:
        self.module, self.called = module, called
        self.spans_devices = target.kind is Side.DEVICE
        storage = self.storage = Storage(entry, spans_devices=self.spans_devices)
        reads = (each.value for each in g.all_bindings(entry) if isinstance(each.value, g.ReadSize))
        self.size_names = {read.args[0]: f"size {read.size.name}" for read in reads}  # for their copies' timings
        holders = {each.room: each.shape for each in storage.open_outputs}
        body = self._suite(entry)
        self.function = LoopFunction(
            entry.name,
            (*storage.inputs, *storage.constants, *storage.outputs, *holders.values()),
            body + tuple(stmt for each in storage.open_outputs for stmt in self._hand_over(each)),
            target=target,
            is_scheduled=True,
            results=tuple(output.name for output in storage.outputs),
            result_shapes=tuple(holders[each].name if each in holders else "" for each in storage.outputs if holders),
            origin=entry.origin,
        )

    def _suite(self, body: g.Body) -> Suite:
        """Sizes are checked once they are known: a tensor may be computed straight into an output of another shape."""
        unread = {binding.value.size for binding in body.bindings if isinstance(binding.value, g.ReadSize)}
        waiting = list(filter(None, (_size_check(binding, self.storage) for binding in body.bindings)))

        def checks_due() -> Suite:
            due = tuple(check for check in waiting if unread.isdisjoint(used_vars(check)))
            waiting[:] = [check for check in waiting if check not in due]
            return due

        suite = list(checks_due())
        for binding in body.bindings:
            suite += self._statements(binding)
            if isinstance(binding.value, g.ReadSize):
                unread.remove(binding.value.size)
                suite += checks_due()
        return tuple(suite)

    def _statements(self, binding: g.Binding) -> Suite:
        storage, var, origin = self.storage, binding.var, binding.origin
        match binding.value:
            case g.CallHost() as call:
                return (self._call(as_loop_call(call), ()).replace(var=storage.scalar(var)),)
            case g.CallLoops() as call:
                return (*storage.declare(binding), self._call(call, g.leaves(var)))
            case g.AssertOp((g.Scalar(),)):
                return ()
            case g.AssertOp((condition,), message):
                return (Assert(self._element(condition), message, origin=origin),)
            case g.ReadSize((source,), size):
                fits = build.binary(And, build.binary(LessEqual, 0, size), build.binary(LessEqual, size, MAX_SIZE))
                return (
                    Let(size, build.cast(self._element(source), size.dtype), origin=origin),
                    Assert(fits, f"{size.name} must be from 0 to {MAX_SIZE}", origin=origin),
                )
            case g.WhileLoop() as loop:
                return (*storage.declare(binding), *self._loop(loop, var))
            case g.Place(args=(source,)):
                copies = map(self._copy, g.leaves(var), g.leaves(source))
                return (*storage.declare(binding), *(each.replace(tensor=self.size_names.get(var)) for each in copies))
            case g.IfElse() as choice:
                results = storage.declare(binding)
                for branch in choice.branches:
                    storage.deliver(branch, var)
                return (
                    *results,
                    If(self._element(choice.condition), *map(self._suite, choice.branches), origin=origin),
                )
        return storage.declare(binding)  # a view

    def _loop(self, loop: g.WhileLoop, var: g.GraphVar) -> Suite:
        """The body computes the next state apart, since it reads the present one. The host needs each condition."""
        origin, state = loop.origin, g.leaves(var)
        self.storage.share(loop.state, var)
        going = Buffer("going", (), BOOL, on_host=self.spans_devices, origin=origin)

        def becomes(new: g.Operand) -> Suite:
            return (*map(self._copy, state, g.leaves(new)), _copied(going, self._buffer(state[0]), origin))

        body = self._suite(loop.body) + becomes(loop.body.result)
        repeated = While(build.load(going, (), origin), body, origin=origin)
        return (Allocate(going, origin=origin), *becomes(loop.initial), repeated)

    def _hand_over(self, output: OpenOutput) -> Suite:
        tensor, origin = self._buffer(output.tensor), output.room.origin
        stores = (
            build.store(output.shape, (build.index(axis, origin),), build.cast(size, INT64), origin)
            for axis, size in enumerate(tensor.shape)
        )
        copy = _copied(output.room, tensor, origin)
        return (*stores, If(build.binary(LessEqual, copy.count, output.room.shape[0]), (copy,), origin=origin))

    def _call(self, call: g.CallLoops, results: Sequence[g.Operand]) -> CallFunction:
        bound = self.storage.arguments(results, call, self.module.loop_function(call.function))
        values = (bound[param] for param in self.called[call.function].params)
        args = tuple(build.pointer(each, call.origin) if isinstance(each, Buffer) else each for each in values)
        return CallFunction(call.function, args, origin=call.origin)

    def _copy(self, result: g.Operand, operand: g.Operand) -> Copy:
        return _copied(self._buffer(result), self._buffer(operand), result.origin)

    def _buffer(self, tensor: g.Operand) -> Buffer:
        buffer = self.storage.value(tensor)
        assert isinstance(buffer, Buffer)
        return buffer

    def _element(self, single: g.Operand) -> Expr:
        value, origin = self.storage.value(single), single.origin
        return (
            build.load(value, [build.index(0, origin)] * len(value.shape), origin)
            if isinstance(value, Buffer)
            else value
        )


def _copied(destination: Buffer, source: Buffer, origin: Origin) -> Copy:
    count = build.product(source.shape, origin)
    return Copy(build.pointer(destination, origin), build.pointer(source, origin), count, origin=origin)


def _size_check(binding: g.Binding, storage: Storage) -> Assert | None:
    """Whether (n,) fits (n // 2, 2) is known only when `n` is."""
    match binding.value:
        case g.AssertOp((g.Scalar(condition),), message):
            return Assert(storage.size(condition), message, origin=binding.origin)
    if not isinstance(binding.value, g.CallOperator):
        return None
    old, new = g.sizes_in(binding.value.args[0].type), g.sizes_in(binding.var.type)
    if volume(old) == volume(new):
        return None
    condition = build.equal(*(storage.size(as_size(volume(shape), binding.origin)) for shape in (old, new)))
    return Assert(condition, f"cannot reshape {shape_text(old)} to {shape_text(new)}", origin=binding.origin)
