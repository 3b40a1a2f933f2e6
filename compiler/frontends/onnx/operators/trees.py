"""Decision trees without branches: every sample steps down every tree at once, by looking its next node up in a table.

The leaves are numbered after the inner nodes, and lead to themselves, so the deepest tree decides the number of steps.
"""

from __future__ import annotations

import math

import numpy as np

from compiler.common.arrays import Array
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.operators.features import ML
from compiler.frontends.onnx.windows import MAX_TABLE
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints

MAX_TREE_DEPTH = 64  # each level adds kernels to the program

_BELOW, _EQUAL, _ABOVE, _MISSING = _OUTCOMES = range(4)  # of comparing a feature with a node's threshold
_IS_TRUE = np.array(  # by mode and outcome
    [
        [1, 1, 0, 0],  # <=
        [1, 0, 0, 0],  # <
        [0, 1, 1, 0],  # >=
        [0, 0, 1, 0],  # >
        [0, 1, 0, 0],  # ==
        [1, 0, 1, 1],  # !=
        [0, 1, 0, 0],  # is a member
    ],
    bool,
)
_MEMBER = len(_IS_TRUE) - 1
_AVERAGE, _SUM, _MIN, _MAX = range(4)
_TRANSFORMS = {0: "", 1: "nn.softmax", 2: "sigmoid"}


@converts("TreeEnsemble", domain=ML)
def tree_ensemble(
    node: OnnxNode,
    x: Operand,
    *,
    tree_roots: Ints,
    nodes_modes: Array,
    nodes_splits: Array,
    nodes_featureids: Ints,
    nodes_truenodeids: Ints,
    nodes_trueleafs: Ints,
    nodes_falsenodeids: Ints,
    nodes_falseleafs: Ints,
    leaf_targetids: Ints,
    leaf_weights: Array,
    aggregate_function: int,
    post_transform: int,
    n_targets: int = 1,
    nodes_missing_value_tracks_true: Ints = (),
    membership_values: Array | None = None,
    nodes_hitrates: Array | None = None,  # only a hint
) -> Operand:
    if post_transform not in _TRANSFORMS or aggregate_function not in (_AVERAGE, _SUM, _MIN, _MAX):
        raise node.unsupported(f"with `post_transform` {post_transform} and `aggregate_function` {aggregate_function}")
    inner, leaves, modes = nodes_modes.size, leaf_weights.size, nodes_modes.ravel().astype(np.int64)
    tracks_true = nodes_missing_value_tracks_true or (0,) * inner
    branches = ((nodes_truenodeids, nodes_trueleafs), (nodes_falsenodeids, nodes_falseleafs))
    lengths = {nodes_splits.size, *map(len, (nodes_featureids, tracks_true, *branches[0], *branches[1]))}
    if node.rank(x) != 2 or lengths != {inner} or len(leaf_targetids) != leaves or not tree_roots:
        raise node.invalid("It needs a matrix, a root, and a value of each `nodes_` attribute for each node.")
    if_true, if_false = (np.array(ids) + inner * np.array(is_leaf, bool) for ids, is_leaf in branches)
    ranges = [(if_true, inner + leaves), (if_false, inner + leaves), (tree_roots, inner), (modes, len(_IS_TRUE))]
    ranges += [(nodes_featureids, node.static_size(x, 1)), (leaf_targetids, n_targets)]
    if not all(0 <= number < end for numbers, end in ranges for number in numbers):
        raise node.invalid("A node, a leaf, a mode, a feature or a target is numbered out of range.")

    is_true = _IS_TRUE[modes]
    is_true[:, _MISSING] |= np.array(tracks_true, bool)
    staying = np.arange(inner, inner + leaves).repeat(len(_OUTCOMES)).reshape(leaves, len(_OUTCOMES))
    following = np.concatenate([np.where(is_true, if_true[:, None], if_false[:, None]), staying])
    thresholds = _thresholds(node, modes, nodes_splits.ravel(), membership_values)
    reached = _descended(node, x, tree_roots, following, np.array(nodes_featureids), thresholds)

    leaf = node.call("expand_dims", node.call("subtract", reached, inner), axis=2)
    weights = node.cast(node.call("take", node.constant(leaf_weights.ravel(), "weights"), leaf, axis=0), node.dtype(x))
    targets = node.call("take", node.constant(np.array(leaf_targetids), "targets"), leaf, axis=0)
    counts = node.call("equal", targets, node.call("arange", start=0, end=n_targets))
    scores = _aggregated(node, weights, counts, aggregate_function)
    return node.call(_TRANSFORMS[post_transform], scores) if post_transform else scores


def _thresholds(node: OnnxNode, modes: Array, splits: Array, members: Array | None) -> Array:
    """A row for each inner node: its threshold or the members of its set, and then NaNs, which equal nothing."""
    members = splits[:0] if members is None else members.ravel()
    sets, testing = np.split(members, np.flatnonzero(np.isnan(members)) + 1), np.flatnonzero(modes == _MEMBER)
    if len(sets) < len(testing) or len(modes) * (width := max(1, *map(len, sets))) > MAX_TABLE:
        raise node.unsupported("with sets of members that are missing, or as large as these")
    table = np.full((len(modes), width), np.nan, splits.dtype)
    table[modes != _MEMBER, 0] = splits[modes != _MEMBER]
    for row, values in zip(testing, sets, strict=False):
        table[row, : len(values)] = values
    return table


def _descended(
    node: OnnxNode, x: Operand, roots: Ints, following: Array, features: Array, thresholds: Array
) -> Operand:
    """The leaf at which each sample ends in each tree. A leaf compares as the last inner node does, to no effect."""
    call, inner, level = node.call, len(features), np.array(roots)
    feature_table, next_table = node.constant(features, "features"), node.constant(following.ravel(), "following")
    threshold_table = node.cast(node.constant(thresholds, "thresholds"), node.dtype(x))
    reached = node.broadcast(node.constant(level, "roots"), [node.shape(x)[0], len(roots)])
    for _ in range(MAX_TREE_DEPTH):
        row = call("minimum", reached, inner - 1)
        value = call("gather_elements", x, call("take", feature_table, row, axis=0), axis=1)
        own = call("take", threshold_table, row, axis=0)
        matches = node.cast(call("equal", call("expand_dims", value, axis=2), own), node.dtype(row))
        outcome = call("multiply", node.cast(call("greater", value, node.pick(own, 0, 2)), node.dtype(row)), _ABOVE)
        outcome = call("where", call("equal", call("max", matches, axis=2), 1), _EQUAL, outcome)
        outcome = call("where", call("isnan", value), _MISSING, outcome)
        reached = call("take", next_table, call("add", call("multiply", reached, len(_OUTCOMES)), outcome), axis=0)
        if (level := np.unique(following[level])).min() >= inner:
            return reached
    raise node.unsupported(f"with a tree of over {MAX_TREE_DEPTH} levels", "Train shallower trees.")


def _aggregated(node: OnnxNode, weights: Operand, counts: Operand, how: int) -> Operand:
    """Over the trees, of the weights that count for each target. A target that has none gets 0."""
    if how in (_AVERAGE, _SUM):
        return node.call("sum" if how == _SUM else "mean", node.call("where", counts, weights, 0), axis=1)
    operator, neutral = ("min", math.inf) if how == _MIN else ("max", -math.inf)
    extreme = node.call(operator, node.call("where", counts, weights, neutral), axis=1)
    return node.call("where", node.call("equal", extreme, neutral), 0, extreme)
