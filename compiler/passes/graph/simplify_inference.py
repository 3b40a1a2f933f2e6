from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.ir.origin import Origin, join_origins
from compiler.ops.attributes import make_call
from compiler.ops.rewrite import GraphRewriter, identity, map_open_functions, resolved_calls
from compiler.ops.sizes import same_shape, same_size
from compiler.ops.table import OPERATORS, expand
from compiler.passes.base import Context, compiler_pass


@compiler_pass("SimplifyInference")
def simplify_inference(module: Module, context: Context) -> Module:
    """Reduce the layers that exist for training's sake to what they do in inference.

    Dropout does nothing then, and goes. Batch normalisation uses stored statistics, so for each channel it is just
    `x * scale + shift`, which fuses with its neighbours as any arithmetic does.

    After a convolution or a dense layer with constant weights, even the multiplication can go: scaling an output
    channel is the same as scaling the weights that produce it. The new lines that do so read only constants, and
    FoldConstant works them out next. All that remains to run is the layer and one bias.
    """
    return map_open_functions(module, lambda function: _Simplifier(function, context).run())


class _Layer(NamedTuple):
    """A convolution or a matrix product, and the constants that are added to it on the way to a normalisation."""

    var: g.GraphVar
    call: g.CallOperator
    filter_axis: int  # of the weight
    biases: tuple[g.Operand, ...]


class _Simplifier(GraphRewriter):
    def __init__(self, function: g.GraphFunction, context: Context) -> None:
        super().__init__()
        self.function, self.context = function, context
        calls, results = resolved_calls(function)
        self.calls = {var: call for var, call in calls.items() if isinstance(call, g.CallOperator)}
        read = [arg for call in calls.values() for arg in g.own_args(call)]
        self.readers = Counter[Hashable](identity(leaf) for each in (*read, *results) for leaf in g.leaves(each))
        self.constant: set[g.GraphVar] = set()
        for var, call in self.calls.items():
            if all(map(self._is_constant, call.args)) and not _is_placed(var):
                self.constant.add(var)
        self.wanted = {var: call for var, call in self.calls.items() if self._is_wanted(var, call)}
        self.layers: dict[g.GraphVar, _Layer] = {}  # by the normalisation that each takes in
        self.moved: set[g.GraphVar] = set()  # these are computed anew where their normalisation stands
        for var, call in self.wanted.items():
            if call.operator == "nn.batch_norm" and (layer := self._layer_before(call)):
                self.layers[var] = layer
                self.moved |= {layer.var, *g.variables_read(call.args[0])}

    def run(self) -> g.GraphFunction:
        return self.body(self.function) if self.wanted else self.function

    def visit(self, binding: g.Binding) -> None:
        var, value = binding.var, binding.value
        if call := self.wanted.get(var):
            args = [self.operand(arg) for arg in call.args]
            simplify = self._dropout if call.operator == "nn.dropout" else self._batch_norm
            self.replacements[var] = g.Tuple(simplify(var, call, args), origin=binding.origin)
        elif not isinstance(value, g.GraphCall) and not self.moved.isdisjoint(g.variables_read(value)):
            self.replacements[var] = self.operand(value)
            self.moved.add(var)
        elif var not in self.moved:
            self.keep(binding)

    def _is_wanted(self, var: g.GraphVar, call: g.CallOperator) -> bool:
        if call.operator not in ("nn.batch_norm", "nn.dropout") or call.attributes.get("training") or _is_placed(var):
            return False
        if call.operator == "nn.batch_norm" and (dtype := _tensor(call.args[0]).dtype).is_half:
            self.context.remark(f"`{var.name}` stays: it works in float32, and a {dtype} shift would lose digits.")
            return False
        return True

    def _is_constant(self, operand: g.Operand) -> bool:
        return self.constant.issuperset(g.variables_read(operand))

    def _sole_source(self, operand: g.Operand) -> g.CallOperator | None:
        """The call that gives the operand, if nothing else reads it."""
        return self.calls.get(operand) if isinstance(operand, g.GraphVar) and self.readers[operand] == 1 else None

    def _layer_before(self, norm: g.CallOperator) -> _Layer | None:
        source, *statistics = norm.args
        data, biases = _tensor(source), []
        axis = norm.attributes["axis"] % len(data.shape)
        if (call := self._sole_source(source)) and call.operator == "add" and not _is_placed(source):
            source, bias = sorted(call.args, key=self._is_constant)
            call, biases = self._sole_source(source), [bias]
        if call is None or not isinstance(source, g.GraphVar) or (filter_axis := _filter_axis(call, axis)) is None:
            return None
        weight, biases = _tensor(call.args[1]), [*biases, *call.args[2:]]
        product = expand(call.replace(args=call.args[:2])).type
        fits = same_shape(g.sizes_in(product), data.shape) and same_size(weight.shape[filter_axis], data.shape[axis])
        if fits and weight.dtype is data.dtype and all(map(self._is_constant, (call.args[1], *biases, *statistics))):
            return _Layer(source, call, filter_axis, tuple(biases))
        return None

    def _dropout(self, var: g.GraphVar, call: g.CallOperator, args: list[g.Operand]) -> tuple[g.Operand, ...]:
        self.context.remark(f"`{var.name}` is a dropout, which passes its input through in inference.")
        is_mask_read = self.readers[var, 1] > 0
        return args[0], self._apply(f"{var.name}_mask", "ones_like", call.origin, args[0]) if is_mask_read else args[0]

    def _batch_norm(self, var: g.GraphVar, call: g.CallOperator, args: list[g.Operand]) -> tuple[g.Operand, ...]:
        data, gamma, beta, mean, variance = args
        attributes, origin, rank = call.attributes, call.origin, len(_tensor(data).shape)

        def step(suffix: str, operator: str, *operands: g.Operand, **given: Any) -> g.Operand:
            return self._apply(f"{var.name}_{suffix}", operator, origin, *operands, **given)

        def number(value: float) -> g.Operand:
            return g.Number(build.const(value, _tensor(data).dtype, origin), origin=origin)

        def along(suffix: str, vector: g.Operand, axis: int, rank: int) -> g.Operand:
            trailing = tuple(range(1, rank - axis % rank))
            return step(suffix, "expand_dims", vector, axis=trailing) if trailing else vector

        deviation = step("deviation", "sqrt", step("variance", "add", variance, number(attributes["epsilon"])))
        scale = step("scale", "divide", gamma if attributes["scale"] else number(1), deviation)
        offset = step("offset", "multiply", mean, scale)
        shift = step("shift", "subtract", beta if attributes["center"] else number(0), offset)
        shift = along("shifts", shift, attributes["axis"], rank)
        layer = self.layers.get(var)
        factors = along("scales", scale, attributes["axis"], rank) if not layer or layer.biases else scale
        if layer is None:
            self.context.remark(f"`{var.name}` becomes a scale and a shift for each channel.")
            scaled = step("scaled", "multiply", data, factors)
        else:
            self.context.remark(f"`{var.name}` is folded into the weights and the bias of `{layer.var.name}`.")
            source, weight = map(self.operand, layer.call.args[:2])
            gains = along("gains", scale, layer.filter_axis, len(_tensor(weight).shape))
            weight = step("weight", "multiply", weight, gains)
            for bias in layer.biases:
                shift = step("bias", "add", step("scaled_bias", "multiply", self.operand(bias), factors), shift)
            scaled = self.emit(layer.var, layer.call.replace(args=(source, weight)))
        origin = join_origins([origin, *(each.origin for each in g.variables_read(data))]) if layer else origin
        return self._apply(var.name, "add", origin, scaled, shift), mean, variance

    def _apply(self, name: str, operator: str, origin: Origin, *args: g.Operand, **attributes: Any) -> g.GraphVar:
        call = make_call(OPERATORS[operator], args, attributes, origin)
        return self.emit(g.GraphVar(name, expand(call).type, origin=origin), call)


def _filter_axis(call: g.CallOperator, axis: int) -> int | None:
    """If the call is a layer with its output channels along `axis`, the axis of its weight that they come from."""
    if call.operator.startswith("nn.conv") and "kernel_layout" in call.attributes and "transpose" not in call.operator:
        layout = call.attributes["out_layout"] or call.attributes["data_layout"]
        return call.attributes["kernel_layout"].index("O") if layout.index("C") == axis else None
    if call.operator not in ("matmul", "linear") or (rank := len(_tensor(call.args[1]).shape)) < 2:
        return None
    is_last = axis == len(g.sizes_in(expand(call).type)) - 1
    return (rank - 1 if call.operator == "matmul" else 0) if is_last else None


def _tensor(operand: g.Operand) -> g.TensorType:
    assert isinstance(operand.type, g.TensorType)
    return operand.type


def _is_placed(operand: g.Operand) -> bool:
    return any(g.devices_of(operand.type))
