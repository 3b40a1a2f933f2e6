"""What a whole model is asked to do. PyTorch, lowerlab and ONNX Runtime each do it, through a function of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from compiler.common.arrays import Array

Call = Callable[..., Sequence[Array]]  # from a model's inputs, in order, to its outputs


class Calls(NamedTuple):
    inputs: list[list[Array]]  # of each call

    def do(self, call: Call) -> list[Array]:
        return [output for inputs in self.inputs for output in call(*inputs)]


class Generation(NamedTuple):
    """Greedy decoding. Each step takes new tokens, a mask and the cache, and gives logits and the longer cache."""

    prompt: Array
    empty_cache: list[Array]
    count: int

    def do(self, call: Call) -> list[Array]:
        """The tokens, and the logits that each was chosen by."""
        new, cache, tokens, chosen_by = self.prompt, self.empty_cache, [], []
        for step in range(self.count):
            logits, *cache = call(new, np.ones((len(new), self.prompt.shape[1] + step), np.int64), *cache)
            chosen_by.append(logits[:, -1].astype(np.float32))
            tokens.append(new := chosen_by[-1].argmax(axis=1, keepdims=True))
        return [np.concatenate(tokens, axis=1), np.stack(chosen_by, axis=1)]


Task = Calls | Generation
