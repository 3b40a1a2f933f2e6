"""TVM's passes, as lowerlab's. A pass that is not mentioned here has the same name in both, or we lack it."""

from __future__ import annotations

import ast
from typing import Any

# Each of TVM's, as the ones of ours that do its work.
RENAMED = {
    "ApplyDefaultSchedule": ["BindTarget", "ApplyDefaultSchedule"],  # dlight's, with our rules for its own
    "CommonSubexprElimTIR": ["CommonSubexprElim"],
    "DecomposeOpsForInference": ["SimplifyInference"],
    "DefaultGPUSchedule": ["BindTarget", "ApplyDefaultSchedule"],  # TVM's takes the target from a `with` around it
    "InlinePrivateFunctions": ["InlineFunctions"],
    "PrintIR": [],
    "RealizeVDevice": ["PlanDevices"],
    "StmtSimplify": ["Simplify"],
}
PART_OF_FUSE_OPS = "AnnotateTIROpPattern"
ZERO_PIPELINE = ["LegalizeOps", PART_OF_FUSE_OPS, "FoldConstant", "FuseOps", "FuseTIR"]

DEFAULT_LEVEL = 2
_LEVELS = {"DeadCodeElimination": 1, "EliminateCommonSubexpr": 1}
_RELAY_LEVELS = _LEVELS | {"EliminateCommonSubexpr": 3, "FoldConstant": 2}

# The arguments that ask for just what ours does, in TVM's order.
_ARGUMENTS: dict[str, dict[str, tuple[Any, ...]]] = {
    "CommonSubexprElimTIR": {"enable_cse_tir": (True,), "identify_equiv_terms": (False,)},
    "DeadCodeElimination": {"entry_functions": (None, ["main"])},
    "DecomposeOpsForInference": {"func_name": (None, "main")},
    "EliminateCommonSubexpr": {"call_only": (False,)},
    "FuseOps": {"fuse_opt_level": (-1, 1, 2, 3, 4)},
    "LegalizeOps": {"customize_legalize_map": (None,), "skip_ops": (None,), "enable_warning": (False, True)},
    "NarrowDataType": {"target_bits": (32,)},
    "ThreadSync": {"storage_scope": ("shared",)},
    "VectorizeLoop": {"enable_vectorize": (True,)},
}
_ANY_ARGUMENTS = ("ApplyDefaultSchedule", "BindTarget", "PrintIR")  # `targets.py` reads the target


def level_of(path: list[str]) -> int:
    """A `Sequential` leaves out the passes that are above its context's `opt_level`."""
    return (_RELAY_LEVELS if "relay" in path else _LEVELS).get(path[-1], 0)


def foreign_argument(name: str, call: ast.Call) -> ast.expr | None:
    """One that asks for something that our pass of this name does not do."""
    accepted = _ARGUMENTS.get(name, {})
    parameters = [*accepted, *[""] * len(call.args)]
    given = [*zip(parameters, call.args, strict=False), *((each.arg or "", each.value) for each in call.keywords)]
    foreign = (node for parameter, node in given if ast.unparse(node) not in map(repr, accepted.get(parameter, ())))
    return None if name in _ANY_ARGUMENTS else next(foreign, None)
