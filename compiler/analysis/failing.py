"""Whether an expression can be evaluated where the program would have skipped it."""

from __future__ import annotations

from compiler.ir.expr import Broadcast, Div, FloorDiv, FloorMod, IntConst, Load, Mod
from compiler.ir.visit import Tree, walk


def may_fail(tree: Tree) -> bool:
    """A load may be out of bounds, and an integer divisor may be zero."""
    for node in walk(tree):
        if isinstance(node, Div | Mod | FloorDiv | FloorMod) and node.dtype.is_integer:
            divisor = node.right.value if isinstance(node.right, Broadcast) else node.right
            if not (isinstance(divisor, IntConst) and divisor.value):
                return True
        elif isinstance(node, Load):
            return True
    return False
