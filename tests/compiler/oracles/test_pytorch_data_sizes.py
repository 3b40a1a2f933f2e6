"""Exports whose sizes, branches and loops follow their data. Each is run on other data than it was exported with."""

import importlib

import numpy as np
import pytest

import lowerlab
from compiler.common.diagnostic import DiagnosticError
from tests.support.oracles import require_oracle
from tests.support.programs import checked_outputs

EXAMPLE = np.float32([[1, -1, 0, 2], [-2, 2, -5, -7], [0, 0, -3, -1]])
X = np.float32([[3, -1, 4, 2], [-2, 2, 5, -7], [0, 0, 3, 1]])


def assigned(torch, x):
    y = x.clone()
    y[x > 0] = x[x > 0].flip(0)
    return [y]


def counted(torch, x):
    count = (x > 0).sum().item()
    torch._check(count >= 1)
    torch._check(count <= x.numel())
    return torch.arange(count), x.flatten().topk(count).values, x.flatten()[: count - 1], torch.ones(count * 2, 2)


def positioned(torch, x):
    count, flat = (x > 0).sum().item(), x.flatten()
    return flat[-count:], flat[:-count], flat[count], flat[-count], torch.arange(-count, count)


def halved(torch, x):
    return torch.while_loop(lambda i, v: v.max() > 1, lambda i, v: (i + 1, v / 2), (torch.tensor(0), x))


def detected(torch, x):
    from tests.support.suppression import nms

    corners, scores = x.reshape(6, 2) / 4, x.flatten()[::2] + torch.arange(6) / 10
    boxes, scores = torch.cat([corners, corners + 2], 1)[scores > 0], scores[scores > 0]
    kept = nms(boxes, scores, 0.2)
    return kept, boxes[kept]


CASES = {
    "masks": lambda torch, x: (x[x > 0] * 2, x[x[:, 0] > -1].softmax(1), x[:, x[0] > 0], x.masked_select(x[0] > 0)),
    "places": lambda torch, x: (x.nonzero(), *torch.where(x > 1), x.sum().nonzero()),
    "an assignment through a mask": assigned,
    "unique": lambda torch, x: (*x.unique(return_inverse=True, return_counts=True), (x > 0).unique(dim=1)),
    "a count as a size": counted,
    "a mean of those found": lambda torch, x: (x[x > 0].sum() / x[x > 0].shape[0], torch.cat([x[x > 0], x[x < 0]])),
    "unequal branches": lambda torch, x: [torch.cond(x.sum() > 0, lambda v: v[:1] + 1, lambda v: v - 1, (x,))],
    "a count as a position": positioned,
    "a loop": halved,
    "non-maximum suppression": detected,
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_that_of_pytorch(name):
    require_oracle("torch")
    from lowerlab.pytorch import saved

    torch = importlib.import_module("torch")
    module = torch.nn.Module()
    module.forward = lambda x: CASES[name](torch, x)
    program = saved(torch.export.export(module, (torch.tensor(EXAMPLE),)), None)[0]
    outputs = checked_outputs(program, {"x": X}, target="llvm")
    for output, wanted in zip(outputs.values(), module(torch.tensor(X)), strict=True):
        np.testing.assert_allclose(output, wanted.numpy(), rtol=1e-6, strict=True)


def test_what_the_export_assumes_of_its_data_is_checked():
    require_oracle("torch")
    torch = importlib.import_module("torch")

    def total(x):
        found = x[x > 0]
        torch._check(found.shape[0] >= 3)
        return found.sum()

    module = torch.nn.Module()
    module.forward = total
    with lowerlab.load(torch.export.export(module, (torch.tensor(X),)), target="llvm") as call:
        assert call(EXAMPLE) == (5,)
        with pytest.raises(DiagnosticError, match=">= 3"):
            call(-abs(X))
