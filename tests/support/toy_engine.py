"""A second engine, whole. It has a pass that runs twice, a stage in a language of its own, and a bug."""

from dataclasses import replace

from compiler.engines.builtin.engine import BUILTIN
from compiler.engines.engine import Engine, Stage
from compiler.ir import build
from compiler.ir.expr import Add, Max
from compiler.ir.visit import map_children
from compiler.results.trace import Listing


def swap_operands(node):
    node = map_children(node, swap_operands)
    return node.replace(left=node.right, right=node.left) if isinstance(node, Add | Max) else node


def max_to_min(node):
    node = map_children(node, max_to_min)
    return build.minimum(node.left, node.right) if isinstance(node, Max) else node


def applied(change, module):
    return module.map_loop_functions(lambda function: function.replace(body=tuple(map(change, function.body))))


class ToyEngine(Engine):
    name, version = "toy", "1.0"

    def lower(self, program, log):
        module = applied(swap_operands, program.module)
        yield Stage("toy.Swap", module, lesson="Swap the operands of each sum and maximum.")
        yield Stage("toy.Bytecode", None, text=[Listing(text="PUSH A\nMAX\n", origins=[[3], [4]], function="main")])
        module = applied(swap_operands, module)
        yield Stage("toy.Swap", module)
        yield Stage("toy.Strengthen", applied(max_to_min, module))


class ToyEngineWithCode(ToyEngine):
    """It hands its last stage to lowerlab's engine, and so has a program that runs."""

    def generate(self, program, stages, log):
        from_here = replace(program, module=stages[-1].module)
        return BUILTIN.generate(from_here, list(BUILTIN.lower(from_here, log)), log)
