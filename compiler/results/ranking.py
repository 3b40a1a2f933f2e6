"""The top five of an output that is shaped like a classifier's."""

from __future__ import annotations

import numpy as np

from compiler.common.arrays import Array
from compiler.common.number_types import is_float
from compiler.results.report import Score

_TOP = 5
_MAX_ROWS = 8  # more are a matrix to look at, not answers to read


def top_scores(output: Array) -> list[list[Score]]:
    """Scores are finite floats of shape (batch, classes). Further axes of size 1, as a pooling leaves, do no harm."""
    if not is_float(output.dtype) or output.ndim < 2 or any(size != 1 for size in output.shape[2:]):
        return []
    rows, classes = output.shape[:2]
    if not (1 <= rows <= _MAX_ROWS and classes > _TOP and np.isfinite(output).all()):
        return []
    return [
        [Score(index=int(index), value=float(row[index])) for index in np.argsort(-row, kind="stable")[:_TOP]]
        for row in output.reshape(rows, classes)
    ]
