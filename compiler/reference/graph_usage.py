"""Works out what a graph function needs of its parameters, walking from the last binding back to the first."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from compiler.ir import graph as g
from compiler.ir.expr import FloatConst, IntConst, Var
from compiler.ir.module import Module
from compiler.ir.sizes import evaluate_size
from compiler.reference.loop_usage import callee_needs
from compiler.reference.needs import DOMAINS, Need, divisor, positive
from compiler.reference.sizes import recover_sizes

_MOVES_ELEMENTS = {
    *("astype", "reshape", "flatten", "nn.batch_flatten", "squeeze", "expand_dims", "permute_dims", "broadcast_to"),
    *("concat", "stack", "flip", "split", "strided_slice", "nn.pad", "tile", "repeat"),
}
_KEEPS_POSITIVE = {"add", "multiply", "divide", "minimum", "maximum", "sum", "mean", "min", "max", "prod", "nn.relu"}
_DIVISIONS = {"divide", "floor_divide", "mod", "floor_mod"}
_TRUE = Need(1, 1)
_SMALL_SIZE = Need(1, 4)


def graph_needs(
    module: Module,
    function: g.GraphFunction,
    sizes: Mapping[Var, int],
    result: Need,
    constants: dict[str, Need],
    calls: dict[object, list[Need]] | None = None,
) -> list[Need]:
    """One for each parameter, given what is needed of the function's result. Those of constants join `constants`."""
    calls = {} if calls is None else calls  # each is walked once, or functions that call others twice would take ages
    needs: dict[g.GraphVar, Need] = defaultdict(Need, dict.fromkeys(g.variables_read(function.result), result))
    for binding in reversed(list(g.all_bindings(function))):
        value, wanted = binding.value, needs[binding.var]
        match value:
            case g.CallOperator("equal", (_, g.Constant() | g.Number() as other) as args) if wanted == _TRUE:
                of_each = [Need(exactly=_elements(other, module)), Need()]
            case g.CallOperator("min", args) if wanted == _TRUE:
                of_each = [_TRUE]
            case g.CallOperator(args=args):
                of_each = _operator_needs(value, wanted, sizes)
            case g.CallLoops(name, args, returned, numbers):
                types = [
                    *(arg.type for arg in args),
                    *g.leaf_types(returned),
                    *(g.ScalarType(n.dtype, n) for n in numbers),
                ]
                shapes, scalars = [_shape(each, sizes) for each in types], [_number(each, sizes) for each in types]
                of_each = callee_needs(module, name, shapes, scalars)
            case g.CallGraph(name, args):
                callee = g.graph_function(module, name)
                inner = _callee_sizes(callee, args, sizes)
                if (call := (name, frozenset(inner.items()), wanted)) not in calls:
                    calls[call] = graph_needs(module, callee, inner, wanted, constants, calls)
                of_each = calls[call]
            case g.IfElse(_, then, otherwise):
                args, of_each = (then.result, otherwise.result), [wanted, wanted]
            case g.Place(args=args) | g.MatchCast(args=args):
                of_each = [wanted]
            case g.AssertOp(args=args):
                of_each = [_TRUE]
            case g.ReadSize(args):
                of_each = [_SMALL_SIZE]
            case g.CallHost() | g.WhileLoop():
                continue
            case _:
                args, of_each = (value,), [wanted]
        for arg, need in zip(args, of_each, strict=False):
            for var in g.variables_read(arg):
                needs[var] &= need
            for constant in g.constants_read(arg):
                constants[constant.name] = constants.get(constant.name, need) & need
    return [needs[param] for param in function.params]


def _elements(constant: g.Constant | g.Number, module: Module) -> tuple[float, ...]:
    """Empty if they are not known."""
    if isinstance(constant, g.Number):
        return (constant.value.value,) if isinstance(constant.value, IntConst | FloatConst) else ()
    return tuple(module.constants[constant.name].ravel().tolist()) if constant.name in module.constants else ()


def _operator_needs(call: g.CallOperator, wanted: Need, sizes: Mapping[Var, int]) -> list[Need]:
    """For the first arguments, or for all."""
    name, args = call.operator, call.args
    shapes = [[size or 1 for size in _shape(arg.type, sizes)] for arg in args]
    dtypes = [g.leaf_types(arg.type)[0].dtype for arg in args]
    if name in _MOVES_ELEMENTS:
        return [wanted] * len(args)
    if name in DOMAINS:
        return [DOMAINS[name], Need() if dtypes[0].is_float else Need(0, 3)]

    inherited = Need()
    if name in _KEEPS_POSITIVE and (wanted.nonzero or wanted.lowest >= 0) and len(set(args)) == len(args):
        inherited = positive(dtypes[0]) if wanted.nonzero else Need(lowest=wanted.lowest)
    if name in _DIVISIONS:
        return [inherited, inherited & divisor(dtypes[1])]
    if name in ("left_shift", "right_shift"):
        return [Need(), Need(0, 7)]
    if name == "where":
        return [Need(), wanted, wanted]
    if name == "take":
        axis = call.attributes.get("axis")
        return [wanted, Need(0, (math.prod(shapes[0]) if axis is None else shapes[0][axis]) - 1)]
    if name in ("gather_elements", "scatter_elements"):
        return [wanted, Need(0, shapes[0][call.attributes["axis"]] - 1), wanted]
    if name in ("gather_nd", "scatter_nd"):
        indexed = shapes[0][call.attributes.get("batch_dims", 0) :][: shapes[1][-1]]
        return [wanted, Need(0, min(indexed) - 1), wanted]
    if name == "one_hot":
        return [Need(0, call.attributes["depth"] - 1)]
    if name == "nn.batch_norm":
        return [Need(), Need(), Need(), Need(), positive(dtypes[4])]
    if name in ("matmul", "linear"):
        return [Need(), Need(fan_in=shapes[0][-1])]
    if name.startswith("nn.conv"):
        outputs = shapes[1][call.attributes.get("kernel_layout", "OI").index("O")]
        return [Need(), Need(fan_in=math.prod(shapes[1]) // outputs)]
    return [inherited] * len(args)


def _shape(of: g.GraphType, sizes: Mapping[Var, int]) -> list[int | None]:
    return [evaluate_size(size, sizes) for size in of.shape] if isinstance(of, g.TensorType) else []


def _number(of: g.GraphType, sizes: Mapping[Var, int]) -> int | None:
    return evaluate_size(of.value, sizes) if isinstance(of, g.ScalarType) and of.value else None


def _callee_sizes(callee: g.GraphFunction, args: Sequence[g.Operand], sizes: Mapping[Var, int]) -> dict[Var, int]:
    pairs = [
        (param.type.shape, [size or 0 for size in shape])
        for param, arg in zip(callee.params, args, strict=True)
        if isinstance(param.type, g.TensorType) and None not in (shape := _shape(arg.type, sizes))
    ]
    return recover_sizes(pairs, {})
