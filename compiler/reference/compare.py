"""Judges a run's outputs against the reference's. It imports no IR, so a device worker can use it.

Integers and bools must be equal. A float may be off by its type's tolerance, times its own size plus the tensor's
typical size. `Bundle.slack` widens that where the reference has found that rounding alone moves an output:

- for a float output, it holds how far each element may be off;
- for any other output, it holds a stack of other acceptable results, and an element may take its value from any.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from compiler.common.arrays import Array
from compiler.common.counts import counted
from compiler.common.diagnostic import Diagnostic
from compiler.common.number_types import ADDED_FLOATS, is_float, widened_array
from compiler.results.ranking import top_scores
from compiler.results.report import Check, OutputSummary

# From the coarsest. Nothing is computed in a float of 8 bits or fewer, so only slack lets one be off.
TOLERANCES = {"bfloat16": 4e-2, "float16": 1e-2, "float32": 5e-5, "float64": 1e-11}
TOLERANCES |= {name: 1e-11 for name in ADDED_FLOATS if name not in TOLERANCES}

# Devices may flush subnormal singles and doubles to zero. Halves keep theirs, and may be off by one of them.
_NEGLIGIBLE = {"bfloat16": 2.0**-126, "float16": 2.0**-24, "float32": 2.0**-126, "float64": 2.0**-1022}
_SAMPLE_SIZE = 1 << 16
_PIECE_SIZE = 1 << 20  # elements compared at a time, so that the temporaries stay small

Judgement = tuple[Check, list[OutputSummary], list[Diagnostic]]


class OutputComparison(NamedTuple):
    error: float | None  # the largest, if it is finite
    complaint: str = ""  # what is wrong, if anything
    first: tuple[int, ...] | None = None  # of the wrong elements


def judge(
    outputs: Mapping[str, Array], expected: Mapping[str, Array], slack: Mapping[str, Array], unchecked_reason: str = ""
) -> Judgement:
    summaries: list[OutputSummary] = []
    diagnostics: list[Diagnostic] = []
    for key, output in outputs.items():
        verdict: Literal["matches", "differs", "skipped"] = "skipped"
        error = None
        if key in expected:
            error, complaint, _ = compare_output(key, output, expected[key], slack.get(key))
            verdict = "differs" if complaint else "matches"
            if complaint:
                diagnostics.append(_wrong_result(complaint))
        if is_float(output.dtype) and output.size and np.isnan(output).all():
            diagnostics.append(_all_nan(key))
        summaries.append(_summarize(key, output, verdict, error))
    diagnostics += [_wrong_result(f"Output `{key}` is missing.") for key in expected if key not in outputs]
    diagnostics.sort(key=lambda diagnostic: diagnostic.severity != "error")
    return _overall(summaries, diagnostics, unchecked_reason), summaries, diagnostics


def disputed(outputs: Mapping[str, Array], expected: Mapping[str, Array], slack: Mapping[str, Array]) -> dict[str, str]:
    """What is wrong with each output that more slack could excuse."""
    complaints = {
        key: compare_output(key, output, wanted, slack.get(key)).complaint
        for key, wanted in expected.items()
        if (output := outputs.get(key)) is not None and (output.shape, output.dtype) == (wanted.shape, wanted.dtype)
    }
    return {key: complaint for key, complaint in complaints.items() if complaint}


def differing(output: Array, expected: Array, slack: Array | None = None) -> Array:
    """Which elements are wrong. The arrays have one shape and one type."""
    if not is_float(expected.dtype):
        wrong = np.asarray(output != expected)
        return wrong if slack is None else np.asarray(wrong & (output != slack).all(axis=0))
    magnitude = typical_magnitude(expected)
    wrong = np.empty(expected.size, bool)
    all_got, all_wanted = output.reshape(-1), expected.reshape(-1)
    for piece in _pieces(expected.size):
        got, wanted = all_got[piece], all_wanted[piece]
        allowed = tolerance(wanted, magnitude, expected.dtype.name)
        if slack is not None:
            allowed = np.maximum(allowed, slack.reshape(-1)[piece])
        gap = distance(got, wanted)
        wrong[piece] = np.isinf(gap) | (gap > allowed)
    return wrong.reshape(expected.shape)


def tolerance(expected: Array, magnitude: float, precision: str) -> Array:
    """How far each element may be off, when it was computed in the float type named `precision`."""
    relative = TOLERANCES[precision]
    least = relative * magnitude + _NEGLIGIBLE.get(precision, 0)
    return np.asarray(relative * np.abs(expected, dtype=np.float64) + least)


def typical_magnitude(tensor: Array) -> float:
    """The upper quartile of the distinct finite sizes. With the maximum, one mask value of -1e9 would excuse all."""
    flat = tensor.reshape(-1)
    if flat.size > _SAMPLE_SIZE:
        flat = flat[np.random.default_rng(0).integers(flat.size, size=_SAMPLE_SIZE)]
    flat = widened_array(flat)
    sizes = np.unique(np.abs(flat[np.isfinite(flat) & (flat != 0)]))
    return float(sizes[(sizes.size - 1) * 3 // 4]) if sizes.size else 0.0


def distance(left: Array, right: Array) -> Array:
    """The absolute differences as doubles: 0 where NaNs or infinities agree, and infinite where they do not."""
    left, right = widened_array(left), widened_array(right)
    with np.errstate(all="ignore"):
        if not is_float(left.dtype):  # subtract as unsigned, since doubles cannot tell large neighbours apart
            larger, smaller = np.maximum(left, right), np.minimum(left, right)
            return np.asarray(larger.astype(np.uint64) - smaller.astype(np.uint64), np.float64)
        gap = np.abs(left.astype(np.float64) - right)
        agree = (left == right) | (np.isnan(left) & np.isnan(right))
        return np.where(agree, 0.0, np.where(np.isnan(gap), np.inf, gap))


def _pieces(size: int) -> list[slice]:
    return [slice(start, start + _PIECE_SIZE) for start in range(0, size, _PIECE_SIZE)]


def compare_output(key: str, output: Array, expected: Array, slack: Array | None) -> OutputComparison:
    if (output.shape, output.dtype) != (expected.shape, expected.dtype):
        found, wanted = (f"{array.dtype}{list(array.shape)}" for array in (output, expected))
        return OutputComparison(None, f"Output `{key}` is {found}, but the reference's is {wanted}.")
    all_got, all_wanted = output.reshape(-1), expected.reshape(-1)
    largest = max((float(distance(all_got[at], all_wanted[at]).max()) for at in _pieces(output.size)), default=0.0)
    error = largest if math.isfinite(largest) else None
    wrong = differing(output, expected, slack)
    if not wrong.any():
        return OutputComparison(error)
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    place = f"The first is at [{', '.join(map(str, first))}]: it" if first else "It"
    count = f"{np.count_nonzero(wrong):,} of {counted(wrong.size, 'element')}"
    complaint = (
        f"Output `{key}` differs from the reference in {count}. "
        f"{place} is {output[first]!s}, and should be {expected[first]!s}."
    )
    return OutputComparison(error, complaint, first)


def _overall(summaries: list[OutputSummary], diagnostics: list[Diagnostic], unchecked_reason: str) -> Check:
    errors = [summary.max_abs_error for summary in summaries if summary.verdict != "skipped"]
    known = [error for error in errors if error is not None]
    largest = max(known) if known and len(known) == len(errors) else None
    if diagnostics and diagnostics[0].severity == "error":
        return Check(verdict="differs", max_abs_error=largest, reason=diagnostics[0].message)
    if unchecked_reason or len(errors) < len(summaries):
        return Check(verdict="skipped", reason=unchecked_reason or "The reference gave no outputs.")
    if not summaries:
        return Check(verdict="skipped", reason="The program has no outputs to check.")
    how = "equals the reference's exactly" if largest == 0 else "matches the reference's, up to rounding"
    return Check(verdict="matches", max_abs_error=largest, reason=f"Every output {how}.")


def _summarize(
    key: str, output: Array, verdict: Literal["matches", "differs", "skipped"], error: float | None
) -> OutputSummary:
    dtype, output = output.dtype.name, widened_array(output)
    # fmin and fmax pass over NaN, unless there is nothing else.
    minimum, maximum = (str(pick.reduce(output, axis=None)) if output.size else "" for pick in (np.fmin, np.fmax))
    return OutputSummary(
        name=key,
        dtype=dtype,
        shape=list(output.shape),
        minimum=minimum,
        maximum=maximum,
        preview=np.array2string(
            output, max_line_width=100, precision=5, threshold=64, edgeitems=3 if output.ndim < 3 else 2
        )[:4000],
        verdict=verdict,
        max_abs_error=error,
        top=top_scores(output) if key.isdecimal() else [],  # only a graph's outputs are numbered
    )


def _wrong_result(message: str) -> Diagnostic:
    return Diagnostic(
        code="wrong-result",
        message=message,
        fix="If every pass is on and no race is reported, the fault is in lowerlab or in the driver: `--bisect` finds "
        "the pass. Please report it.",
    )


def _all_nan(key: str) -> Diagnostic:
    return Diagnostic(
        code="all-nan",
        severity="warning",
        message=f"Every element of output `{key}` is NaN, so comparing it with the reference says little.",
        fix="Look for 0 / 0, or the root or logarithm of a negative number, or give other inputs with `--inputs`.",
    )
