"""Draws a call of one ATen operator. Nothing here imports PyTorch.

A generator returns the call's arguments, with arrays for tensors. It may draw a call that PyTorch refuses, such as
one of the wrong type: the oracle then asks for another.
"""

from typing import NamedTuple

import numpy as np

from tests.support.importer_draws import FLOATS, Draw, Generators

GENERATORS = Generators()
draws = GENERATORS.draws
FORMS = ("trace", "export", "core")
TYPES = (*FLOATS, "float16", "float32", "int8", "uint8", "int16", "int32", "int64", "bool")


class Computed(NamedTuple):
    """An integer that the model works out from the length of an input."""

    value: int


class TorchDraw(Draw):
    def __init__(self, name, seed):
        super().__init__(name, seed)
        self.dtype = self.pick(*TYPES)
        self.keywords = {}
        self.function = None  # takes `torch` and the arguments. By default it is the operator of this name
        self.script = None  # the text of a function `forward`, for operators that only TorchScript records
        self.forms = FORMS  # those that record the operator
        self.has_weights = False  # if so, only the first tensor may have dynamic sizes
        self.results = None  # how many of the operator's results are used
        self.is_in_place = self.chance(0.15)  # if the operator has that form
        self.writes_to_result = False  # which shows what the result shares with the first argument
        self.arguments = GENERATORS[name](self)

    def options(self, **values):
        """Passes some of these keywords, and leaves the others to their defaults."""
        self.keywords |= {name: value for name, value in values.items() if self.chance(0.6)}

    def any_type(self):
        return np.dtype(self.pick(*TYPES))

    def number_type(self):
        """PyTorch overlooks the type of an empty tensor, so it would let some calls on bools through."""
        return self.pick(*TYPES[:-1])

    def other_type(self):
        return self.dtype if self.chance(0.6) else self.any_type()

    def number(self):
        whole = self.pick(0, 1, 2, 3, -1, -3, 7, 300, 70_000, 2**24 + 1, True)
        return self.pick(whole, self.pick(0.5, -0.5, 2.0, 0.1, -2.5, 1e-6, 1e5, np.inf))

    def factor(self):
        return self.pick(1, 2, -3, 0, 0.5, 0.001, 1e5)

    def computed(self, value):
        if isinstance(value, list):
            return [self.computed(each) for each in value]
        return (
            Computed(value) if self.is_symbolic and value is not None and abs(value) < 100 and self.chance() else value
        )

    def data(self, shape):
        """Elements that are moved, or that give one result each."""
        self.floor = 0
        return self.extreme(shape)
