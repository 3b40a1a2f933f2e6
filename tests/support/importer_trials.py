"""Runs a drawn model here, and compares the outputs with those of the framework that defines it."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx.model import import_onnx
from compiler.frontends.pytorch.detect import ZIP
from compiler.frontends.pytorch.model import import_pytorch
from compiler.reference.evaluate import evaluate
from tests.support.programs import run

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-10}  # relative
LEAST_SHARE_COMPARED = 0.5
SHARE_ON_OPENCL = 0.15  # of the compiled cases. A driver takes longer than LLVM


class Answer(NamedTuple):
    """An oracle's outputs, and its outputs for the same numbers in a wider float. Either may be matched."""

    outputs: list
    wider: list | None = None
    precision: str = "float64"  # the narrowest type that the oracle had to use


def targets_of(draw, is_compiled):
    if not is_compiled:
        return ["reference"]
    return ["reference", "opencl" if draw.chance(SHARE_ON_OPENCL) else "llvm"]


def our_outputs(model, inputs, target):
    """The target "reference" evaluates the imported graph. Any other compiles the graph's text, and runs that."""
    if target == "reference":
        importer = import_pytorch if model.startswith(ZIP) else import_onnx
        return list(evaluate(importer(model, inputs, []), inputs).values())
    execution = run(model, inputs or None, target=target)
    if execution.report.status != "ok":
        raise DiagnosticError(next(each for each in execution.report.diagnostics if each.severity == "error"))
    return [execution.outputs[str(position)] for position in range(len(execution.outputs))]


def trial(draw, model, inputs, answer, target):
    """The outcome is "same", "unsupported", or else what is wrong."""
    try:
        outputs = our_outputs(model, inputs, target)
    except DiagnosticError as error:
        code, message = error.diagnostic.code, error.diagnostic.message
        return code if code == "unsupported" else f"{code}: {message}"
    if len(outputs) != len(answer.outputs):
        return f"there are {len(outputs)} outputs, and should be {len(answer.outputs)}"
    for position, (got, wanted) in enumerate(zip(outputs, answer.outputs, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"output {position} is {got.dtype}{got.shape}, and should be {wanted.dtype}{wanted.shape}"
        right = _close(draw, got, wanted, answer.precision)
        if answer.wider and answer.wider[position].shape == wanted.shape:
            with np.errstate(all="ignore"):
                right = right | _close(draw, got, answer.wider[position].astype(wanted.dtype), answer.precision)
        if not right.all():
            at = tuple(np.argwhere(~right)[0].tolist())
            return f"output {position} is {got[at]} at {at}, and should be {wanted[at]}"
    return "same"


def _close(draw, got, wanted, precision):
    if wanted.dtype.kind != "f":
        return np.abs(got.astype(object) - wanted.astype(object)) <= np.array(draw.integer_error)
    coarsest = min(wanted.dtype.name, precision, draw.precision)
    relative, limits = TOLERANCES[coarsest] * draw.looseness, np.finfo(coarsest)
    floor = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if draw.floor is None else draw.floor
    absolute = relative * float(floor) + (2.0**-23 if coarsest == "float16" else float(limits.smallest_normal))
    with np.errstate(all="ignore"):
        got, wanted = (each.astype(coarsest).astype(float) for each in (got, wanted))
        return np.isclose(got, wanted, relative, absolute, equal_nan=True)


def assert_agreement(outcomes, record_property):
    """`outcomes` has one for each trial. Where no oracle gives an answer, that is "invalid"."""
    counts = Counter(outcomes.values())
    record_property("outcomes", dict(counts))  # `--junitxml` shows them
    wrong = [f"{trial}: {how}" for trial, how in outcomes.items() if how not in ("same", "unsupported", "invalid")]
    assert not wrong, "\n".join(wrong[:20])
    assert counts["same"] >= LEAST_SHARE_COMPARED * len(outcomes), f"too few cases were compared: {dict(counts)}"
