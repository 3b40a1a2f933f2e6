"""Measures a pickle from its opcodes. A few bytes of them can make the unpickler take all memory, time or stack."""

from __future__ import annotations

import pickletools

from compiler.common import limits

_GROW_IN_PLACE = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"}


def check_pickle(data: bytes) -> None:
    """Follows the stack, with each value's size in its place. Raises ValueError or LookupError if it is damaged.

    A tuple's size counts a shared item at each use, as hashing it would.
    """
    stack: list[int] = []
    marks: list[int] = []
    memo: dict[int, int] = {}
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data), start=1):
        name, takes = opcode.name, opcode.stack_before
        if count > 20 * limits.allowed("unrolled_size"):
            limits.require("unrolled_size", "The pickle's objects number some", count // 20 + 1, "Use fewer layers")
        if name == "MARK":
            marks.append(len(stack))
        elif name.endswith("PUT") or name == "MEMOIZE":
            slot = len(memo) if argument is None else argument
            if slot > len(data):  # the unpickler would make room for all the slots below it
                raise ValueError(f"it stores a value in slot {slot:,}")
            memo[slot] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[int(argument or 0)])
        elif name == "DUP":
            stack.append(stack[-1])
        else:
            is_marked = pickletools.markobject in takes
            start = marks.pop() - takes.index(pickletools.markobject) if is_marked else len(stack) - len(takes)
            size = stack[start] if name in _GROW_IN_PLACE else 1 + sum(stack[start:])
            limits.require("unrolled_size", "The parts of one value in the pickle number", size, "Save it again")
            stack[start:] = [size] * len(opcode.stack_after)
