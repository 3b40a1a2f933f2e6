"""Where a binding runs and reads, once devices have been planned. None stands for the target."""

from __future__ import annotations

from compiler.common.side import Side
from compiler.ir import graph as g


def runs_on(binding: g.Binding) -> Side | None:
    """An operator runs where its result is. Choosing, repeating and checking are the host's work."""
    if isinstance(binding.value, g.HostStep):
        return Side.HOST
    return next(filter(None, g.devices_of(binding.var.type)), None)


def tensors_read(binding: g.Binding) -> list[tuple[g.Operand, Side | None]]:
    """Each tensor that a call reads itself, and the device where it has to be. A copy reads from anywhere."""
    call = binding.value
    if isinstance(call, g.Place) or not isinstance(call, g.GraphCall):
        return []
    if isinstance(call, g.WhileLoop):
        return list(zip(g.leaves(call.initial), g.devices_of(call.state.type), strict=True))
    leaves = (leaf for arg in g.own_args(call) for leaf in g.leaves(arg))
    return [(leaf, runs_on(binding)) for leaf in leaves if isinstance(leaf.type, g.TensorType)]
