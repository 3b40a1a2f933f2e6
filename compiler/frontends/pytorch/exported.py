"""Reads the JSON graph of a `torch.export` archive, whose schema is `torch/_export/serde/schema.py`."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from compiler.common.diagnostic import Diagnostic
from compiler.frontends.pytorch.archive import Archive, bad_model
from compiler.frontends.pytorch.formulas import Unreadable, read_formula, symbols_in
from compiler.frontends.pytorch.graph import CONTROL, Graph, Input, Part, TorchNode, Weight, leaf_names
from compiler.frontends.pytorch.operators.aten import Unavailable
from compiler.frontends.pytorch.storage import TYPE_NAMES, StoredTensor, element_type
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Expr, LessEqual, Var
from compiler.ir.origin import NOWHERE, diagnostic_at, unsupported
from compiler.ir.printer.expressions import show

Json = dict[str, Any]
Scope = dict[str, Any]

_SCHEMA_MAJOR = 8
_POSITIONAL, _STRIDED = 1, 7
_TYPE_NAMES = {code + 1: name for code, name in TYPE_NAMES.items() if code < 12}
_TYPE_NAMES |= {13: "bfloat16", 28: "uint16", 34: "uint32", 35: "uint64", 33: "float8_e8m0fnu"}
_TYPE_NAMES |= {29: "float8_e4m3fn", 30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz"}
_SYMBOLIC = {"as_sym_int": "sym_int_values", "as_sym_bool": "sym_bool_values"}
# Python's arithmetic on a float made from a size is done on tensors of rank 0.
_ON_FLOATS = {"torch.sym_float": "scalar_tensor", "torch._sym_sqrt": "sqrt", "_operator.truediv": "div"}
_ON_FLOATS |= {f"_operator.{name}": name for name in ("add", "sub", "mul", "pow", "neg")}
# So is that on an integer which depends on data.
_ON_NUMBERS = _ON_FLOATS | {f"_operator.{name}": name for name in ("floordiv", "lt", "le", "gt", "ge", "eq", "ne")}
_ON_NUMBERS |= {"_operator.mod": "remainder", "torch.sym_min": "minimum", "torch.sym_max": "maximum"}


def read_exported(archive: Archive, notes: list[Diagnostic]) -> Graph:
    models = [path for path in archive.members if path.startswith("models/") and path.endswith(".json")]
    if len(models) != 1:
        raise bad_model(f"The archive holds {len(models)} exported graphs, and lowerlab needs exactly one.")
    return _ExportedReader(archive, models[0].removeprefix("models/").removesuffix(".json"), notes).read()


def _only(union: Json) -> tuple[str, Any]:
    ((kind, value),) = union.items()
    return kind, value


def _type_name(code: int) -> str:
    return _TYPE_NAMES.get(code, f"number {code}")


class _ExportedReader:
    def __init__(self, archive: Archive, name: str, notes: list[Diagnostic]) -> None:
        self.archive, self.notes = archive, notes
        self.program = json.loads(archive.read_text(f"models/{name}.json"))
        if (major := self.program["schema_version"]["major"]) != _SCHEMA_MAJOR:
            fix = "Export it with PyTorch 2.13, or as ONNX."
            raise unsupported(NOWHERE, f"version {major} of the `torch.export` format", fix)
        self.payloads: dict[str, tuple[str, Json]] = {}
        for kind in ("weights", "constants"):
            config = json.loads(archive.read_text(f"data/{kind}/{name}_{kind}_config.json"))["config"]
            self.payloads |= {key: (f"data/{kind}/{each['path_name']}", each) for key, each in config.items()}
        self.symbols: dict[str, Var] = {}
        self.examples: dict[Expr, int] = {}  # of the inputs' symbolic sizes
        self.formulas: dict[str, Any] = {}
        self.weights: dict[StoredTensor, Weight] = {}
        self.graph = Graph()

    def read(self) -> Graph:
        body, signature = (self.program["graph_module"][key] for key in ("graph", "signature"))
        scope: Scope = {}
        for kind, spec in map(_only, signature["input_specs"]):
            if kind in ("parameter", "buffer", "tensor_constant"):
                scope[spec["arg"]["name"]] = self.weight(spec[f"{kind}_name"])
            elif kind == "user_input" and "as_tensor" in spec["arg"]:
                name = spec["arg"]["as_tensor"]["name"]
                scope[name] = self.input(name, body["tensor_values"][name])
            elif kind != "constant_input" and "as_none" not in spec["arg"]:
                raise unsupported(NOWHERE, "a model with an input that is not a tensor", "Pass only tensors.")
        self.add_guards()
        results = zip(self.body(body, scope, self.graph), signature["output_specs"], strict=True)
        for result, (kind, spec) in ((result, _only(spec)) for result, spec in results):
            if kind == "user_output":
                self.graph.outputs.append(result)
            elif kind.endswith("_mutation"):
                changed = spec[kind.replace("_mutation", "_name")]
                self.graph.nodes.append(TorchNode(changed, "", "_update", [changed]))
        self.graph.output_names = self.output_names()
        return self.graph

    def output_names(self) -> list[str]:
        """Only labels depend on them, so a description of the results that cannot be read is no fault."""
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            _, tree = json.loads(self.program["graph_module"]["module_call_graph"][0]["signature"]["out_spec"])
            if len(names := leaf_names(self.containers(tree))) == len(self.graph.outputs):
                return names
        return [""] * len(self.graph.outputs)

    def containers(self, tree: Json) -> Any:
        """The lists and dictionaries that a pytree describes, with None for each leaf."""
        if tree["type"] is None:
            return None
        children = [self.containers(child) for child in tree["children_spec"]]
        if tree["type"] == "collections.namedtuple":
            keys = self.program["graph_module"]["treespec_namedtuple_fields"][tree["context"]]["field_names"]
        else:  # dictionaries list their keys, as do the outputs of Hugging Face's models
            keys = json.loads(tree["context"]) if str(tree["context"]).startswith("[") else []
        is_keyed = len(keys) == len(children) and all(isinstance(key, str | int) for key in keys)
        return dict(zip(keys, children, strict=True)) if is_keyed else children

    def weight(self, name: str) -> Weight:
        """Tied parameters become one."""
        path, payload = self.payloads[name]
        meta = payload["tensor_meta"]
        if payload["use_pickle"] or meta["layout"] != _STRIDED:
            raise unsupported(NOWHERE, f"`{name}`, which is not a plain dense tensor", "Use ordinary parameters.")
        shape, strides = (tuple(each["as_int"] for each in meta[key]) for key in ("sizes", "strides"))
        offset = meta["storage_offset"]["as_int"]
        tensor = StoredTensor(self.archive, path, _type_name(meta["dtype"]), shape, strides, offset)
        return self.weights.setdefault(tensor, Weight(name, tensor))

    def input(self, name: str, meta: Json) -> Input:
        """A symbol such as `s77` is named after the first axis that has it, as in `x_0`."""
        for axis, size in enumerate(meta["sizes"]):
            text = size["as_expr"]["expr_str"] if "as_expr" in size else "0"
            for symbol in symbols_in(text):
                label = f"{name}_{axis}" if text.startswith("Symbol") else symbol
                self.symbols.setdefault(symbol, Var(label, dtype=INT64, origin=NOWHERE))
        if (shape := self.shape(meta)) is None:
            raise unsupported(NOWHERE, f"the dynamic shape of `{name}`", "Export without `dynamic_shapes`.")
        for size, written in zip(shape, meta["sizes"], strict=True):
            if isinstance(size, Expr):
                self.examples[size] = written["as_expr"]["hint"]["as_int"]
        self.graph.inputs.append(Input(name, shape, element_type(_type_name(meta["dtype"]))))
        return self.graph.inputs[-1]

    def shape(self, meta: Json) -> list[int | Expr] | None:
        shape = [self.size(size) for size in meta["sizes"]]
        return shape if all(isinstance(size, int | Expr) for size in shape) else None

    def size(self, size: Json) -> Any:
        kind, value = _only(size)
        if kind != "as_expr":
            return value
        if (text := value["expr_str"]) not in self.formulas:
            try:
                self.formulas[text] = read_formula(text, self.symbols, {})
            except Unreadable:
                return Unavailable("a size that is computed in this way")
        return self.formulas[text]

    def add_guards(self) -> None:
        """The graph is right only for the sizes that export assumed, so the program checks them."""
        guards: list[int | Expr] = []
        for symbol, limits in self.program["range_constraints"].items():
            if size := self.symbols.get(symbol):
                if (limits["min_val"] or 0) > 2:  # PyTorch, too, lets 0 and 1 pass for a minimum of 2
                    guards.append(build.binary(LessEqual, limits["min_val"], size))
                if limits["max_val"] is not None:
                    guards.append(build.binary(LessEqual, size, limits["max_val"]))
        shapes = {each.name: each.shape for each in self.graph.inputs}
        for text in self.program.get("guards_code", []) if self.symbols else []:
            try:
                guards.append(read_formula(text, {}, shapes))
            except Unreadable:  # it is known to hold only for the sizes of the example
                guards += [build.equal(size, example) for size, example in self.examples.items()]
                message = f"The export assumes `{text}`, so the program accepts only the sizes that it was exported on."
                fix = "For other sizes, export the model again with those."
                self.notes.append(diagnostic_at(NOWHERE, "specialised", message, fix, severity="note"))
        for guard in guards:
            if isinstance(guard, Expr):
                self.graph.nodes.append(TorchNode("guard", "", "_assert_scalar", [guard, show(guard)]))

    def body(self, body: Json, scope: Scope, graph: Graph) -> list[Any]:
        """Adds the nodes to `graph`, and returns the results. An integer that has a formula needs no node."""
        for table in _SYMBOLIC.values():
            scope |= {name: self.size(size) for name, size in body[table].items()}
        for node in body["nodes"]:
            outputs = [_only(output) for output in node["outputs"]]
            names = [_names(kind, value) for kind, value in outputs]
            if not outputs or not all(kind in _SYMBOLIC for kind, _ in outputs) or self.reads_data(node, names, scope):
                self.node(node, names, scope, graph, body["tensor_values"])
        return [self.argument(output, scope) for output in body["outputs"]]

    def reads_data(self, node: Json, outputs: list[Any], scope: Scope) -> bool:
        """Whether a node gives a number that has no formula, and that can be worked out when the program runs."""
        is_known = node["target"] in _ON_NUMBERS or node["target"].startswith("torch.ops.")
        is_known &= "sym_storage_offset" not in node["target"]  # lowerlab does not follow strides
        args = (self.argument(each["arg"], scope) for each in node["inputs"])
        is_open = any(isinstance(scope.get(name), Unavailable) for name in outputs)
        return is_open and is_known and not any(isinstance(each, Unavailable) for each in args)

    def node(self, given: Json, outputs: list[Any], scope: Scope, graph: Graph, tensors: Json) -> None:
        target = given["target"]
        if target.startswith("torch.ops.higher_order."):
            operator, overload = target.removeprefix("torch.ops.higher_order."), ""
        elif target.startswith("torch.ops."):
            operator, _, overload = target.removeprefix("torch.ops.").removeprefix("aten.").rpartition(".")
        else:
            operator, overload = _ON_NUMBERS.get(target, target), "python"
        names = outputs[0] if len(outputs) == 1 and isinstance(outputs[0], list) else outputs
        stack = given["metadata"].get("nn_module_stack", "").rpartition(";")[2].split(",")
        node = TorchNode(given.get("name") or next(filter(None, names), operator), "".join(stack[1:2]), operator, [])
        for each in given["inputs"]:
            value = self.argument(each["arg"], scope)
            if each.get("kind") == _POSITIONAL or not each["name"] or overload == "python":
                node.args.append(value)
            else:
                node.keywords[each["name"]] = value

        results: list[Any]
        if operator.startswith(("_assert_scalar", "sym_constrain")) and isinstance(node.args[0], Unavailable):
            results = []  # a promise about a size that is refused wherever it matters
        elif operator == "wrap_with_set_grad_enabled":
            results = self.inner(node.args[1], node.args[2:], graph)
        elif operator == "wrap_with_autocast" and not node.args[2]:  # one that is turned off changes nothing
            results = self.inner(node.args[4], node.args[5:], graph)
        else:
            if operator == "cond":
                for place in (1, 2):
                    branch = Graph()
                    branch.outputs = self.inner(node.args[place], node.args[3], branch)
                    node.args[place] = branch
            elif operator == "while_loop":
                for place in (0, 1):
                    function = Graph([Input("state", [], INT64) for _ in node.args[2]])  # its type is the value's
                    function.outputs = self.inner(node.args[place], [*function.inputs, *node.args[3]], function)
                    node.args[place] = function
            node.shapes = [self.shape(tensors[name]) if name in tensors else None for name in names]
            graph.nodes.append(node)
            is_single = names is outputs and len(names) == 1 and operator not in CONTROL
            results = [node] if is_single else [Part(node, index) for index in range(len(names))]
        scope |= {name: result for name, result in zip(names, results, strict=False) if name}

    def inner(self, function: Json, args: list[Any], graph: Graph) -> list[Any]:
        body = function["graph"]
        params = [_names(*_only(param)) for param in body["inputs"]]
        return self.body(body, dict(zip(params, args, strict=True)), graph)

    def argument(self, argument: Json, scope: Scope) -> Any:
        kind, value = _only(argument)
        match kind:
            case "as_none":
                return None
            case "as_name":
                return scope[value]
            case "as_tensor":
                return scope[value["name"]]
            case "as_tensors":
                return [scope[each["name"]] for each in value]
            case "as_sym_int" | "as_sym_bool" | "as_sym_float" | "as_optional_tensor":
                return self.argument(value, scope)
            case "as_sym_ints" | "as_sym_bools" | "as_sym_floats" | "as_optional_tensors":
                return [self.argument(each, scope) for each in value]
            case "as_scalar_type":
                return element_type(_type_name(value))
            case "as_float":
                return float(value)
            case "as_device":
                return value["type"]
        return value


def _names(kind: str, value: Any) -> Any:
    """What an output is called: a name, a list of names, or None if it is nothing."""
    if kind == "as_tensors":
        return [each["name"] for each in value]
    return value.get("name", value.get("as_name")) if isinstance(value, dict) else None
