"""Makes a module of a drawn call, saves it in each form, and asks PyTorch for its outputs."""

import logging
import random
import warnings

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from lowerlab.pytorch import saved
from tests.compiler.oracles.pytorch_draws import Computed, TorchDraw
from tests.support.importer_trials import Answer

ATTEMPTS = 40
_RULER = 5  # the length of the input from which integers are computed
_WIDER = {torch.float16: torch.float32, torch.float32: torch.float64}

torch.set_num_threads(1)
logging.getLogger("torch").setLevel(logging.CRITICAL)


class _Input(int):
    """The position of one of the module's inputs."""


class _Weight(str):
    """The name of one of its buffers."""


def _mapped(function, arguments):
    return tree_map(function, arguments, is_leaf=lambda each: isinstance(each, Computed))


class _Call(torch.nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.draw, self.inputs, self.ruler = draw, [], None
        self.arguments, self.keywords = _mapped(self._placed, (list(draw.arguments), draw.keywords))
        if not self.inputs:  # a trace needs one
            self._placed(Computed(0))

    def _placed(self, argument):
        if isinstance(argument, np.dtype):
            return getattr(torch, argument.name)
        if isinstance(argument, Computed) and self.ruler is None:
            self.ruler = len(self.inputs)
            self.inputs.append(torch.zeros(_RULER))
        if not isinstance(argument, np.ndarray | np.generic):
            return argument
        tensor = torch.tensor(np.array(argument))
        if self.inputs and not self.draw.script and self.draw.chance(0.25):
            self.register_buffer(name := f"weight{len(self._buffers)}", tensor)
            return _Weight(name)
        self.inputs.append(tensor)
        return _Input(len(self.inputs) - 1)

    def forward(self, *inputs):
        def value(argument):
            if isinstance(argument, Computed):
                return inputs[self.ruler].size(0) + (argument.value - _RULER)
            if isinstance(argument, _Input):
                return inputs[argument]
            return getattr(self, argument) if isinstance(argument, _Weight) else argument

        draw, (args, keywords) = self.draw, _mapped(value, (self.arguments, self.keywords))
        if draw.function:
            return tuple(tree_leaves(draw.function(torch, *args, **keywords)))
        in_place = draw.is_in_place and hasattr(torch.ops.aten, f"{draw.name}_")
        if in_place or draw.writes_to_result:
            args[0] = args[0].clone()
        results = tree_leaves(getattr(torch.ops.aten, draw.name + "_" * in_place)(*args, **keywords))[: draw.results]
        if draw.writes_to_result:
            results[-1].fill_(1)
        return (*results, *args[: in_place or draw.writes_to_result])


def _outputs(module, inputs):
    return [each.numpy().copy() for each in tree_leaves(module(*(each.clone() for each in inputs)))]


def _accepted(name, seed):
    """The first call of this seed that PyTorch takes."""
    for attempt in range(ATTEMPTS):
        call = _Call(draw := TorchDraw(name, f"{seed}.{attempt}"))
        try:
            module = torch.jit.CompilationUnit(draw.script).forward if draw.script else call
            if not draw.unsettled and (outputs := _outputs(module, call.inputs)):
                return draw, module, tuple(call.inputs), outputs
        except (RuntimeError, IndexError, ValueError, TypeError, OverflowError, AttributeError):
            continue
    raise AssertionError(f"PyTorch refuses {ATTEMPTS} drawn calls of `{name}` in a row")


def _in_wider_floats(draw, module, inputs):
    def widened(each):
        return each.to(_WIDER.get(each.dtype, each.dtype))

    if draw.script:
        return None
    kept = dict(module._buffers)
    module._buffers.update({name: widened(each) for name, each in kept.items()})
    try:
        return _outputs(module, map(widened, inputs))
    except RuntimeError:
        return None
    finally:
        module._buffers.update(kept)


def drawn_case(name, seed, form):
    """A draw, its archive, its inputs and PyTorch's answer. None if PyTorch cannot save the call in this form."""
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        draw, module, inputs, outputs = _accepted(name, seed)
        form = form if form in draw.forms else draw.forms[0]
        wider = _in_wider_floats(draw, module, inputs)
        try:
            program = module if draw.script else _captured(draw, module, inputs, form)
            if form != "trace" and not draw.script:  # an export may round, or share memory, unlike its module
                outputs = _outputs(program.module(), inputs)
            return draw, *saved(program, inputs), Answer(outputs, wider)
        except Exception:  # each stage of PyTorch's capture has errors of its own
            return None


def _captured(draw, module, inputs, form):
    if form == "trace":
        return torch.jit.trace(module, tuple(each.clone() for each in inputs), check_trace=False)
    choices, shapes = random.Random(draw.seed), None
    if draw.is_symbolic:
        is_open = [[at == module.ruler or choices.random() < 0.5 for _ in each.shape] for at, each in enumerate(inputs)]
        if draw.has_weights:
            is_open[1:] = [[False] * each.dim() for each in inputs[1:]]
        shapes = (tuple([torch.export.Dim.AUTO if axis else None for axis in axes] for axes in is_open),)
    program = torch.export.export(module, tuple(each.clone() for each in inputs), dynamic_shapes=shapes)
    return program.run_decompositions() if form == "core" else program
