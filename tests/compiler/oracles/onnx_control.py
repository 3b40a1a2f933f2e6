"""Generators for branches, loops, sequences and optionals."""

import numpy as np
from onnx import helper
from onnx.helper import make_node
from onnx.numpy_helper import from_array

from tests.compiler.oracles.onnx_draws import code_of, draws, subgraph


@draws("If")
def if_(d):
    d.dtype, d.output_count = d.pick("float32", "int64"), d.between(1, 2)
    x = d.value(d.ordinary(d.shape(1)))
    for name in ("then_branch", "else_branch"):
        choices = [("Abs", [x], {}), ("Neg", [x], {}), ("Add", [x, x], {})]
        choices += [("Concat", [x, x], {"axis": 0})] * (d.opset >= 11)
        outputs = [f"{name}{position}" for position in range(d.output_count)]
        picked = [d.pick(*choices) for _ in outputs]
        nodes = [make_node(op, args, [y], **rest) for y, (op, args, rest) in zip(outputs, picked, strict=True)]
        d.set(name, subgraph(nodes, {}, outputs))
    return [d.ordinary(d.pick([], [1]), "bool")]


@draws("Loop")
def loop(d):
    d.dtype, shape, d.output_count = "float32", d.shape(least=1), 2
    trips = d.maybe(d.between(1, 4))
    first = d.maybe(True) if trips else True
    # Without a first condition, the specification ignores the body's, but the runtime does not.
    last = d.constant(np.float32(d.between(0, 4) if first else 9))
    nodes = [
        make_node("Cast", ["step"], ["count"], to=code_of("float32")),
        make_node("Less", ["count", last], ["proceed"]),
        make_node("Add", ["state", "count"], ["next"]),
        make_node("Mul", ["state", d.value(d.ordinary(d.narrowed(shape)))], ["seen"]),
    ]
    inputs = {"step": ("int64", []), "going": ("bool", []), "state": (d.dtype, shape)}
    d.set("body", subgraph(nodes, inputs, ["proceed", "next", "seen"]))
    return [d.setting(trips), d.setting(first, "bool"), d.ordinary(shape)]


@draws("Scan")
def scan(d):
    d.dtype, shape, steps, d.output_count = "float32", d.shape(1, 2, least=1), d.size(1), 2
    nodes = [make_node("Sum", ["state", "a", "b"], ["next"]), make_node("Sub", ["state", "a"], ["seen"])]
    d.set("body", subgraph(nodes, dict.fromkeys(("state", "a", "b"), (d.dtype, shape)), ["next", "seen"]))
    d.set("num_scan_inputs", 2)
    if d.opset < 9:
        batch = d.between(1, 3)
        d.option("directions", d.several(2, 0, 1))
        lengths = d.setting(d.maybe(d.several(batch, 1, steps)))
        return [lengths, d.ordinary([batch, *shape]), *(d.ordinary([batch, steps, *shape]) for _ in range(2))]
    axes = [d.axis(len(shape) + 1) if d.opset >= 11 else d.between(0, len(shape)) for _ in range(3)]
    along = d.option("scan_input_axes", axes[:2], default=[0, 0])
    d.option("scan_output_axes", axes[2:])
    d.option("scan_input_directions", d.several(2, 0, 1)), d.option("scan_output_directions", d.several(1, 0, 1))
    return [d.ordinary(shape), *(np.moveaxis(d.ordinary([steps, *shape]), 0, axis).copy() for axis in along)]


def _tensors(d, shape=None):
    return [d.extreme(d.shape() if shape is None else shape) for _ in range(d.between(2, 4))]


@draws("TreeEnsemble")
def tree_ensemble(d):
    """Each tree is a root and two inner nodes. Features and thresholds are few, so that they often meet."""
    d.dtype, trees, targets = "float32", d.between(1, 3), d.between(1, 3)
    roots, modes = range(0, 3 * trees, 3), d.several(3 * trees, 0, 6)
    d.set("tree_roots", list(roots)), d.set("n_targets", targets)
    for name, first in (("true", 1), ("false", 2)):
        leaves = (4 * tree + first - 1 for tree in range(trees))
        d.set(
            f"nodes_{name}nodeids",
            [n for root, at in zip(roots, leaves, strict=True) for n in (root + first, at, at + 2)],
        )
        d.set(f"nodes_{name}leafs", [0, 1, 1] * trees)
    d.set("nodes_featureids", d.several(3 * trees, 0, 2)), d.set("leaf_targetids", d.several(4 * trees, 0, targets - 1))
    d.set("nodes_modes", from_array(np.array(modes, "uint8")))
    d.set("nodes_splits", from_array(np.array(d.several(3 * trees, 1, 3), d.dtype)))
    d.set("leaf_weights", from_array(d.ordinary([4 * trees])))
    d.option("nodes_hitrates", from_array(np.ones(3 * trees, d.dtype)))
    d.option("nodes_missing_value_tracks_true", d.several(3 * trees, 0, 1))
    d.option("aggregate_function", 0, 1, 2, 3)
    if transform := d.option("post_transform", *((0, 1, 2) if targets > 1 else (0,))):
        d.spelled_out = {"post_transform": 3 - transform}  # the runtime swaps SOFTMAX and LOGISTIC
    if members := [n for _ in range(modes.count(6)) for n in (*d.several(2, 1, 3), np.nan)]:
        d.set("membership_values", from_array(np.array(members, d.dtype)))
    return [d.numpy.choice([1, 2, 3, np.nan], [d.size(1), 3]).astype(d.dtype)]


@draws("SequenceConstruct")
def construct(d):
    return _tensors(d)


@draws("SequenceEmpty")
def empty(d):
    d.dtype = d.type_of(0, of_output=True)
    d.set("dtype", code_of(d.dtype))
    d.then = ("SequenceInsert", d.value(d.extreme(d.shape())))
    return []


@draws("SequenceLength SequenceAt SequenceErase SequenceInsert")
def at_position(d):
    tensors = _tensors(d)
    sequence = d.node("SequenceConstruct", *tensors)
    if d.name == "SequenceLength":
        return [sequence]
    position = d.between(-len(tensors), len(tensors) - (d.name != "SequenceInsert"))
    position = d.setting(position if d.name == "SequenceAt" else d.maybe(position), d.pick("int32", "int64"))
    return [sequence, *[d.extreme(d.shape())] * (d.name == "SequenceInsert"), position]


@draws("SequenceMap")
def sequence_map(d):
    d.dtype = "float32"
    inputs = dict.fromkeys("ab", (d.dtype, None))
    d.set("body", subgraph([make_node("Add", ["a", "b"], ["sum"])], inputs, ["sum"]))
    d.attributes["body"].output[0].CopyFrom(helper.make_tensor_value_info("sum", code_of(d.dtype), None))
    return [d.node("SequenceConstruct", *_tensors(d)), d.ordinary([])]


@draws("ConcatFromSequence")
def join(d):
    shape = d.shape(1)
    d.set("axis", d.axis(len(shape) + d.flag("new_axis")))
    return [d.node("SequenceConstruct", *_tensors(d, shape))]


@draws("SplitToSequence")
def split(d):
    shape = d.shape(1, least=1)
    size = shape[d.option("axis", d.axis(len(shape)))]
    lengths = d.pick(None, d.between(1, 4), d.parts(size, 3))
    if not d.flag("keepdims") and isinstance(lengths, int):
        d.runtime_fault = "It follows `keepdims` though `split` is given."
    return [d.extreme(shape), d.setting(lengths, d.type_of(1))]


def _may_be_empty(d):
    """The runtime has no kernels for opset 28, and the reference finds an element in an empty optional."""
    return d.opset < 28 and d.chance()


@draws("Optional")
def optional(d):
    d.then = (d.pick("OptionalHasElement", "OptionalGetElement"),)
    if d.then == ("OptionalHasElement",) and _may_be_empty(d):
        d.set("type", helper.make_tensor_type_proto(code_of(d.dtype), None))
        return []
    return [d.extreme(d.shape())]


@draws("OptionalHasElement OptionalGetElement")
def from_optional(d):
    if d.name == "OptionalHasElement" and _may_be_empty(d):
        return [d.node("Optional", type=helper.make_tensor_type_proto(code_of(d.dtype), None))]
    x = d.extreme(d.shape())
    return [x if d.opset >= 18 and d.chance() else d.node("Optional", x)]
