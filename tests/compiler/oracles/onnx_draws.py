"""Draws a model around one ONNX operator. Its opset and its types come from the operator's schemas.

A generator returns the node's inputs: an array, the name of a value, or None for one that is left out.
"""

from collections import defaultdict

import numpy as np
from onnx import ValueInfoProto, defs, helper, numpy_helper

from compiler.frontends.onnx.support import OLDEST_OPSET
from tests.support.importer_draws import Draw, Generators

GENERATORS = Generators()
draws = GENERATORS.draws
INT64_MAX = 2**63 - 1

_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(float16)": "float16", "tensor(bool)": "bool"}
_TYPES |= {f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}

SCHEMAS = defaultdict(dict)  # by operator and opset
for _schema in sorted(defs.get_all_schemas_with_history(), key=lambda each: each.since_version):
    SCHEMAS[_schema.name][_schema.since_version if _schema.domain else max(_schema.since_version, OLDEST_OPSET)] = (
        _schema
    )


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def subgraph(nodes, inputs, outputs):
    """`inputs` has a type and a shape, or None, for each name."""
    declared = [helper.make_tensor_value_info(name, code_of(dtype), shape) for name, (dtype, shape) in inputs.items()]
    return helper.make_graph(nodes, "body", declared, [ValueInfoProto(name=name) for name in outputs])


class OnnxDraw(Draw):
    def __init__(self, name, seed):
        super().__init__(name, seed)
        self.opset, self.schema = self.pick(*SCHEMAS[name].items())
        if self.schema.deprecated and name in ("Scatter", "Upsample"):  # they are gone from that opset on
            self.opset, self.schema = min(SCHEMAS[name].items())
        self.dtype = self.type_of(0) if self.schema.inputs else "float32"
        self.attributes, self.output_count = {}, 1
        self.runtime_fault = None  # how ONNX Runtime departs from the specification here. ONNX's reference then judges
        self.spelled_out = {}  # attributes that give the oracle the same operation in other words
        self.has_ties = False  # whether rounding decides which element is read. Either oracle's choice will then do
        self.then = None  # an operator and its further inputs, which make a tensor of an output that is not one
        self._nodes, self._arrays, self._dimensions = [], {}, {}
        self.operands = [self.value(each) for each in GENERATORS[name](self)]
        while self.operands and not self.operands[-1]:
            self.operands.pop()
        self.outputs = [f"y{position}" for position in range(self.output_count)]
        self._tested = helper.make_node(name, self.operands, self.outputs, domain=self.schema.domain)
        self._nodes.append(self._tested)
        if self.then:
            self.outputs = [self.node(self.then[0], *self.outputs, *self.then[1:])]

    def type_of(self, position, among=None, *, of_output=False):
        formal = (self.schema.outputs if of_output else self.schema.inputs)[position]
        names = {each.removeprefix("optional(").removeprefix("seq(").rstrip(")") + ")" for each in formal.types}
        allowed = sorted(_TYPES[each] for each in names if each in _TYPES and (not among or _TYPES[each] in among))
        return self.pick(*allowed, *[each for each in allowed if each in ("float16", "float32")] * (len(allowed) // 4))

    def has(self, attribute):
        return attribute in self.schema.attributes

    def takes(self, position):
        return position < len(self.schema.inputs)

    def set(self, name, value, default=None):
        """Gives the node an attribute, if this opset has it. Returns the value in force."""
        if not self.has(name):
            return default
        self.attributes[name] = value
        return value

    def option(self, name, *choices, default=None):
        """Like `set` with one of the choices, but an attribute that may be left out sometimes is."""
        if not self.has(name):
            return default
        declared = self.schema.attributes[name]
        if declared.required or self.chance(0.7):
            return self.set(name, self.pick(*choices))
        value = helper.get_attribute_value(declared.default_value) if declared.default_value.type else default
        return value.decode() if isinstance(value, bytes) else value

    def flag(self, name):
        return self.option(name, 0, 1, default=0)

    def node(self, operator, *operands, **attributes):
        """Adds a node before the one under test."""
        names = [self.value(each) for each in operands]
        self._nodes.append(helper.make_node(operator, names, [f"t{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def value(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(operand)
        if self.chance(0.25 if self._arrays else 0.1):
            return self.constant(array)
        labels = [self.pick(size, size, f"n{size}", None) if self.is_symbolic else size for size in array.shape]
        return self._input(array, labels)

    def constant(self, array):
        self._arrays[name := f"x{len(self._arrays)}"] = np.asarray(array)
        return name

    def setting(self, numbers, dtype="int64"):
        """An operand that decides a shape. It is a constant, an input, or worked out from a symbolic size."""
        if numbers is None:
            return None
        array = np.array(numbers, dtype)
        if self.is_symbolic and dtype == "int64" and array.size and np.abs(array.astype(float)).max() < 1e9:
            formula, value = self._formula(self.pick(0, 0, 1, 2))
            return self.node("Add", formula, self.constant(array - value))
        return self.constant(array) if self.chance(0.7) else self._input(array, array.shape)

    def _formula(self, depth):
        """Arithmetic on the symbolic lengths of further inputs, and what it comes to."""
        if not depth:
            length = self.between(1, 9)
            return self.node("Size", self._input(np.zeros(length, "int8"), [f"length{length}"])), length
        (left, a), b = self._formula(depth - 1), self.pick(2, 3, -2, 7)
        right, b = self._formula(0) if self.chance() else (self.constant(b), b)
        results = {"Sub": a - b, "Mul": a * b, "Div": int(a / b)}
        results |= {"Mod": a % b, "Min": min(a, b), "Max": max(a, b)} if self.opset >= 12 else {}
        operator = self.pick(*results)
        return self.node(operator, left, right), results[operator]

    def _input(self, array, labels):
        self._dimensions[name := self.constant(array)] = labels
        return name

    def model(self, dtype=None, *, for_oracle=True):
        """The model and its inputs. With a `dtype`, that replaces the case's own."""
        del self._tested.attribute[:]
        for key, value in (self.attributes | (self.spelled_out if for_oracle else {})).items():
            kind = int(self.schema.attributes[key].type)
            self._tested.attribute.append(helper.make_attribute(key, value, attr_type=kind))
        arrays = {
            name: array.astype(dtype) if dtype and array.dtype == self.dtype else array
            for name, array in self._arrays.items()
        }
        inputs = {name: arrays.pop(name) for name in self._dimensions}
        declared = [
            helper.make_tensor_value_info(name, code_of(array.dtype), self._dimensions[name])
            for name, array in inputs.items()
        ]
        stored = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
        graph = helper.make_graph(
            self._nodes, "drawn", declared, [ValueInfoProto(name=y) for y in self.outputs], stored
        )
        opsets = [helper.make_opsetid(*each) for each in ({"": 21} | {self.schema.domain: self.opset}).items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs
