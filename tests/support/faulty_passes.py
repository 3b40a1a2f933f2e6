"""Plants a bug in a pass of this process's pipeline."""

from dataclasses import replace

from compiler.ir import build
from compiler.ir.expr import Max, Min
from compiler.ir.visit import map_children
from compiler.passes.pipeline import PASSES, PHASES


def max_becomes_min(node):
    node = map_children(node, max_becomes_min)
    return build.minimum(node.left, node.right) if isinstance(node, Max) and node.dtype.is_float else node


def min_becomes_max(node):
    node = map_children(node, min_becomes_max)
    return build.maximum(node.left, node.right) if isinstance(node, Min) and node.dtype.is_float else node


def plant(monkeypatch, name, change=max_becomes_min):
    """From now on the pass also applies `change` to every statement."""
    sound = PASSES[name]

    def run(module, context):
        result = sound.run(module, context)
        return result.map_loop_functions(lambda function: function.replace(body=tuple(map(change, function.body))))

    phase = next(phase for phase, passes in PHASES.items() if sound in passes)
    monkeypatch.setitem(PHASES, phase, [replace(each, run=run) if each is sound else each for each in PHASES[phase]])
