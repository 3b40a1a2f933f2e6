"""Which constants a job keeps, so that the text of a stage can be run on its own.

A stage only names its large constants, and passes compute new ones. Those of all stages can take several times a
model's size, so they are kept only if they are small, or if the option `keep_constants` asks for them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from compiler.common.arrays import Array
from compiler.ir.module import Module
from compiler.job.options import Options
from compiler.reference.constants import Filled

SMALL_BYTES = 16 * 2**20


class Kept(NamedTuple):
    arrays: dict[str, Array] | None  # None if the job's own weights are all there is to keep
    suffices: list[bool]  # for each stage, whether it has all that it needs


def keep_constants(stages: Sequence[Module], filled: Filled, options: Options) -> Kept:
    needs = list(map(filled.needed_by, stages))
    everything = _merged([filled.weights, *needs])
    if isinstance(options.keep_constants, int):
        arrays = _merged(needs[options.keep_constants :][:1])
    elif options.keep_constants == "all" or sum(array.nbytes for array in everything.values()) <= SMALL_BYTES:
        arrays = everything
    else:
        arrays = _merged([filled.weights, needs[0]]) if options.shrink else filled.weights
    if _holds(filled.weights, arrays):
        return Kept(None, [_holds(filled.weights, each) for each in needs])
    return Kept(arrays, [_holds(arrays, each) for each in needs])


def _merged(groups: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """A name may be used again once its constant is gone. It stands for the first here."""
    return {name: array for group in reversed(groups) for name, array in group.items()}


def _holds(arrays: Mapping[str, Array], wanted: Mapping[str, Array]) -> bool:
    return all(arrays.get(name) is array or not array.size for name, array in wanted.items())
