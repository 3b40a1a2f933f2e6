"""Seeded draws of shapes, types and values for Relax and Relay calls, and the comparison of their results."""

import zlib
from dataclasses import dataclass

import numpy as np

from compiler.frontends.program import read_program
from compiler.job.options import Options
from compiler.job.submission import Submission
from compiler.reference.evaluate import evaluate
from tests.support.programs import run

FLOATS = ["float16", "float32", "float32", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS * 2 + INTEGERS
ANYTHING = [*NUMBERS, "bool", "bool"]
INDICES = ["int32", "int64"]
SPATIAL = {1: "W", 2: "HW", 3: "DHW"}

_TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-9}


@dataclass(frozen=True, eq=False)
class Input:
    """A parameter of the program, among a call's arguments."""

    name: str
    array: np.ndarray

    def __repr__(self):
        return self.name


class Draw:
    """The choices for one call. They depend only on the operator's name and the seed."""

    def __init__(self, operator, seed):
        self.operator, self.inputs = operator, {}
        self.random = np.random.default_rng([zlib.crc32(operator.encode()), seed])

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability=0.5):
        return bool(self.random.random() < probability)

    def integer(self, lowest, highest):
        return int(self.random.integers(lowest, highest + 1))

    def integers(self, count, lowest, highest):
        return [self.integer(lowest, highest) for _ in range(count)]

    def shuffled(self, items):
        return [items[at] for at in self.random.permutation(len(items))]

    def shape(self, lowest_rank=0, highest_rank=4, *, may_be_empty=False):
        shape = self.integers(self.integer(lowest_rank, highest_rank), 1, 5)
        if shape and may_be_empty and self.chance(0.1):
            shape[self.axis(len(shape))] = 0
        return shape

    def broadcastable(self, shape):
        return [1 if self.chance(0.3) else size for size in shape[self.pick(0, 0, self.integer(0, len(shape))) :]]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def axes(self, rank, fewest=1):
        return [axis - rank * self.chance() for axis in self.shuffled(range(rank))[: self.integer(fewest, rank)]]

    def given(self, array):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.array(array, order="C")
        return Input(name, self.inputs[name])

    def between(self, shape, dtype, lowest, highest):
        if np.dtype(dtype).kind == "f":
            return self.given(self.random.uniform(lowest, highest, shape).astype(dtype))
        return self.given(np.asarray(self.random.integers(lowest, highest + 1, shape)).astype(dtype))

    def ordinary(self, shape, dtype, scale=1):
        return self.given(self._values(shape, np.dtype(dtype), scale))

    def extreme(self, shape, dtype):
        """Half of these tensors have, among ordinary values, those at which functions turn or types end."""
        values = self._values(shape, dtype := np.dtype(dtype), 1)
        if dtype.kind == "b" or self.chance():
            return self.given(values)
        if dtype.kind == "f":
            edges = [0, 0.5, 1, 1.5, 2.5, np.nextafter(dtype.type(0.5), dtype.type(0)), 1e-4, 20, 100, 1000, 8192]
            edges += [np.finfo(dtype).max, np.inf] * self.chance()
            edges += [-each for each in edges] + [np.nan] * self.chance(0.3)
        else:
            edges = [0, 1, np.iinfo(dtype).max, np.iinfo(dtype).max - 1, np.iinfo(dtype).min]
        chosen = self.random.choice(np.array(edges, dtype), shape)
        return self.given(np.where(self.random.random(shape) < 0.6, chosen, values))

    def _values(self, shape, dtype, scale):
        if dtype.kind == "f":
            return np.asarray(self.random.normal(size=shape) * 2 * scale).astype(dtype)
        lowest, highest = {"i": (-100, 100), "u": (0, 200), "b": (0, 2)}[dtype.kind]
        return np.asarray(self.random.integers(lowest, highest, shape)).astype(dtype)

    def open_size(self):
        """Sometimes, one of the inputs' sizes, which the text is to leave open wherever it occurs."""
        sizes = sorted({size for array in self.inputs.values() for size in array.shape} - {1})
        return self.pick(*sizes) if sizes and self.chance(0.25) else None


def reference_outputs(text, inputs):
    return list(evaluate(read_program(Submission(text.encode(), Options())), inputs).values())


def compiled_outputs(text, inputs, target):
    execution = run(text, inputs, target=target)
    report = execution.report
    assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics
    return list(execution.outputs.values())


def assert_agree(outputs, expected, off_by=0):
    """Integers must be equal, unless they may be `off_by` a little since they were cut off from floats."""
    assert [(each.shape, each.dtype) for each in outputs] == [(each.shape, each.dtype) for each in expected]
    for output, wanted in zip(outputs, expected, strict=True):
        if tolerance := _TOLERANCES.get(wanted.dtype.name):
            with np.errstate(all="ignore"):
                np.testing.assert_allclose(output.astype(float), wanted.astype(float), tolerance, tolerance)
        elif off_by:
            np.testing.assert_allclose(output.astype(float), wanted.astype(float), 0, off_by)
        else:
            np.testing.assert_array_equal(output, wanted)
