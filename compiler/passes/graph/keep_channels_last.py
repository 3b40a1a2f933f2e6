from __future__ import annotations

from typing import Any

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Expr
from compiler.ir.module import Module
from compiler.ir.origin import Origin
from compiler.ops.attributes import make_call
from compiler.ops.operator import Fusion
from compiler.ops.rewrite import GraphRewriter, map_bodies, map_open_functions, only_calls, operands_in
from compiler.ops.sizes import same_shape
from compiler.ops.table import OPERATORS, expand
from compiler.passes.base import Context, compiler_pass

FEWEST_CHANNELS, CHANNEL_STEP = 16, 8  # others would leave too many lanes empty

_CONVOLUTION = "nn.conv2d"
_POOLS = ("nn.max_pool2d", "nn.avg_pool2d", "nn.adaptive_avg_pool2d")
_BY_POSITION = ("axis", "shape", "k")  # an operator with such an attribute cares where an element is


@compiler_pass("KeepChannelsLast")
def keep_channels_last(module: Module, context: Context) -> Module:
    """On a CPU, keep the channels of a pixel side by side from one convolution to the next.

    A convolution is fastest with neighbouring channels in the lanes of a vector. In the usual layout, NCHW, those lie a
    whole image apart, so each finished vector has to be taken to pieces. Where a convolution feeds another, it writes
    NHWC instead, and the pools and the elementwise calls in between follow. Whatever else reads such a tensor gets it
    transposed back.
    """
    if context.profile.kind != "cpu" or context.options.offload:
        return module
    return map_open_functions(module, lambda function: _Converter(function, context).run())


class _Converter(GraphRewriter):
    def __init__(self, function: g.GraphFunction, context: Context) -> None:
        super().__init__()
        self.function, self.flat, self.context = function, only_calls(function), context
        self.converted: dict[g.Operand, g.GraphVar] = {}  # each tensor's twin, with its channels last
        self.feeding: set[g.GraphVar] = set()  # the tensors that lead to a convolution
        for binding in reversed(list(g.all_bindings(self.flat))):
            call = binding.value
            if isinstance(call, g.CallOperator) and _is_convolution(call):
                self.feeding.update(g.variables_read(call.args[0]))
            elif binding.var in self.feeding and isinstance(call, g.CallOperator) and _follows(call):
                self.feeding.update(g.variables_read(call))

    def run(self) -> g.GraphFunction:
        bindings = list(g.all_bindings(self.flat))
        if any(isinstance(each.value, g.Place) or any(g.devices_of(each.var.type)) for each in bindings):
            return self.function
        result = self.body(self.flat)
        unread = self.converted.keys() - set(operands_in(result))
        tidied = map_bodies(result, lambda body: [each for each in body.bindings if each.var not in unread])
        return tidied if self.converted else self.function

    def visit(self, binding: g.Binding) -> None:
        var, call = binding.var, binding.value
        if not isinstance(call, g.CallOperator) or not _is_image(var) or not (new := self._channels_last(var, call)):
            return self.keep(binding)
        twin = self.converted[var] = self.emit(g.GraphVar(f"{var.name}_nhwc", expand(new).type, origin=var.origin), new)
        self.emit(var, _call("permute_dims", binding.origin, twin, axes=(0, 3, 1, 2)))

    def _channels_last(self, var: g.GraphVar, call: g.CallOperator) -> g.CallOperator | None:
        source = self.converted.get(call.args[0]) if call.args else None
        if _is_convolution(call) and (source or (var in self.feeding and call.attributes["groups"] == 1)):
            self.context.remark(f"`{var.name}` is computed with its channels last.", call.origin)
            layouts = {"data_layout": "NHWC"} if source else {"out_layout": "NHWC"}
            return _with(call, (source or call.args[0], call.args[1]), {"out_layout": None} | layouts)
        if not _follows(call):
            return None
        if call.operator in _POOLS:
            return _with(call, (source,), {"layout": "NHWC", "out_layout": None}) if source else None
        if not any(arg in self.converted and same_shape(_shape(arg), _shape(var)) for arg in call.args):
            return None
        return call.replace(args=tuple(self.converted.get(arg) or self._transposed(arg, call) for arg in call.args))

    def _transposed(self, operand: g.Operand, reader: g.CallOperator) -> g.Operand:
        """Another operand of an elementwise call, such as a bias. FoldConstant does the work for a constant."""
        if all(build.int_value(size) == 1 for size in _shape(operand)):
            return operand
        steps: list[tuple[str, dict[str, Any]]] = [("permute_dims", {"axes": (0, 2, 3, 1)})]
        if missing := 4 - len(_shape(operand)):
            steps.insert(0, ("expand_dims", {"axis": tuple(range(missing))}))
        name = f"{g.name_of(operand)}_nhwc"
        for operator, attributes in steps:
            call = _call(operator, reader.origin, operand, **attributes)
            operand = self.emit(g.GraphVar(name, expand(call).type, origin=reader.origin), call)
        return operand


def _is_convolution(call: g.CallOperator) -> bool:
    """One in the usual layout that suits the other: its filters fill vectors, and read one channel or all."""
    if call.operator != _CONVOLUTION or not _is_usual(call, "data_layout"):
        return False
    filters = build.int_value(_shape(call.args[1])[call.attributes["kernel_layout"].index("O")]) or 0
    return filters >= FEWEST_CHANNELS and filters % CHANNEL_STEP == 0 and call.attributes["groups"] in (1, filters)


def _follows(call: g.CallOperator) -> bool:
    """Whether it can work in whichever layout it is given."""
    if call.operator in _POOLS:
        return _is_usual(call, "layout")
    is_elementwise = OPERATORS[call.operator].fusion is Fusion.ELEMENTWISE
    has_tensors = all(isinstance(arg.type, g.TensorType) for arg in call.args)
    return is_elementwise and has_tensors and call.attributes.keys().isdisjoint(_BY_POSITION)


def _is_usual(call: g.CallOperator, layout: str) -> bool:
    return call.attributes[layout] == "NCHW" and call.attributes["out_layout"] in (None, "NCHW")


def _is_image(var: g.GraphVar) -> bool:
    return isinstance(var.type, g.TensorType) and len(var.type.shape) == 4


def _shape(operand: g.Operand) -> tuple[Expr, ...]:
    return tuple(g.sizes_in(operand.type))


def _call(operator: str, origin: Origin, *args: g.Operand, **attributes: Any) -> g.CallOperator:
    return make_call(OPERATORS[operator], args, attributes, origin)


def _with(call: g.CallOperator, args: tuple[g.Operand, ...], changes: dict[str, Any]) -> g.CallOperator:
    defaults = {name for name, value in changes.items() if value is None}
    at_default = call.at_default - changes.keys() | defaults
    return call.replace(args=args, attributes={**call.attributes, **changes}, at_default=at_default)
