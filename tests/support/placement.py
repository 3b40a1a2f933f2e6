"""Graphs written briefly, and where their operators end up."""

import textwrap

from compiler.frontends.tvmscript.module import parse_module
from compiler.ir import graph as g
from compiler.passes.placement.reading import runs_on
from tests.support.programs import stage_text


def graph(parameters, body, above=""):
    """A module whose `main` has its body from line 5, if nothing stands above it."""
    inner = f"{textwrap.dedent(above).strip()}\n" * bool(above) + f"@R.function\ndef main({parameters}):\n"
    inner += textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"@I.ir_module\nclass Module:\n{textwrap.indent(inner, '    ')}\n"


def placement(compilation):
    """Each operator's device by the name of its result, and the devices that copies go to, in order."""
    module = parse_module(stage_text(compilation, "PlanDevices"))
    bindings = list(g.all_bindings(module.functions[module.entry]))
    calls = (g.CallOperator, g.CallLoops, g.CallGraph)
    devices = {each.var.name: runs_on(each) or "opencl" for each in bindings if isinstance(each.value, calls)}
    return devices, [each.value.device for each in bindings if isinstance(each.value, g.Place)]
