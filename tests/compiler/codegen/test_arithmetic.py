"""Every operator, cast and intrinsic, on every type's awkward values, through the whole compiler against the reference.

A driver build is slow, so each type gets one program with a row of results for each expression. Rows are compared
element by element, far more strictly than a report's verdict does: beside 1e38, its tolerance would excuse anything.
"""

from functools import cache

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays
from compiler.compile import compile_request
from compiler.execute import execute
from compiler.ir.intrinsics import INTRINSICS
from compiler.job.choose import choose_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from compiler.runtime.devices import list_devices
from compiler.runtime.host import this_host

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
LIKE_THEIR_NEIGHBOURS = ["int16", "uint16", "uint32", "float64"]
QUICK_VECTORS = ["bool", "int32", "float32"]

EXACT_INTRINSICS = {"abs", "floor", "ceil", "trunc", "nearbyint", "round_away", "copysign", "sqrt"}
ALLOWED_ULPS = {"float16": 2, "float32": 16, "float64": 16}  # 16 is OpenCL's loosest bound, for pow and erf
COMPARISONS = [f"a {relation} b" for relation in ("==", "!=", "<", "<=", ">", ">=")]


@cache
def machine():
    return Machine(host=this_host(), device=choose_device(list_devices(), None))


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        near_limits = [limits.min, limits.min + 1, limits.max - 1, limits.max, limits.max // 2 + 1]
        # Each of these rounds differently if it goes through a double or a float on its way to a narrower float.
        ties = [2**11 + 1, 65519, 65520, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1]
        numbers = [0, 1, -1, 2, -2, 3, 7, -7, -8, 100, 181, limits.bits - 1, limits.bits, limits.bits + 1]
        return np.array(sorted({n for n in near_limits + ties + numbers if limits.min <= n <= limits.max}), dtype)
    limits = np.finfo(dtype)
    magnitudes = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7.25, 20, 127.5, 128, 255.5, 256, 32768, 65519.9, 2**31, 2**32, 2**63]
    magnitudes += [
        2**64,
        1 + 2**-11 + 2**-40,
        1 + limits.eps,
        limits.tiny,
        limits.smallest_subnormal,
        limits.max,
        np.inf,
    ]
    with np.errstate(over="ignore"):
        positive = np.unique(np.array([float(each) for each in magnitudes]).astype(dtype))
    return np.concatenate([positive, -positive, np.array([np.nan], dtype)])


def integer_expressions(dtype):
    limits = np.iinfo(dtype)
    yield from (f"a {operator} b" for operator in ("+", "-", "*", "&", "|", "^", "<<", ">>"))
    yield from ("-a", "~a", "T.abs(a)", "T.popcount(a)", "T.clz(a)", "T.min(a, b)", "T.max(a, b)")
    # Constants take other paths through the simplifier and the code generators.
    constants = [1, 3, 4, limits.max, *([-1, -4, -5, limits.min] if limits.min else [])]
    for divisor in ("nonzero", *(f"T.{dtype}({constant})" for constant in constants)):
        yield from (f"T.{name}(a, {divisor})" for name in ("floordiv", "floormod", "truncdiv", "truncmod"))
    yield from (f"a {shift} T.{dtype}({count})" for shift in ("<<", ">>") for count in (1, limits.bits + 1))
    # Each step wraps, whatever C would promote it to and whatever algebra says.
    two = f"T.{dtype}(2)"
    yield from (f"(a + b) // {two}", f"a * {two} // {two}", f"(a * b) >> {two}", f"(a << b) >> {two}", f"(~a) >> {two}")
    yield from ("T.max(a + b, a)", "T.min(-a, b)", "T.clz(a - b)", "T.abs(a * b)", "T.max(T.abs(a), b)")


def float_expressions(dtype):
    yield from (f"a {operator} b" for operator in "+-*/")
    yield from ("-a", "T.fmod(a, b)", "T.min(a, b)", "T.max(a, b)", "(a + b) - b", "a - a", "a / a")
    yield from ("a // b", "T.sqrt(a * b)")
    for constant in ("0.0", "-0.0", "0.1", "1.0", '"inf"', '"nan"'):
        yield from (f"a {operator} T.{dtype}({constant})" for operator in "+*/")
        yield from (f"T.max(a, T.{dtype}({constant}))", f"T.min(T.{dtype}({constant}), a)")
    for name, intrinsic in INTRINSICS.items():
        if intrinsic.operands != "integer" and not intrinsic.returns_bool:
            yield f"T.{name}({'a, b' if intrinsic.arity == 2 else 'a'})"


def expressions(dtype, target):
    """By the type of their results. They use the operands `a`, `b` and `nonzero`."""
    rows = {result: [f'T.Cast("{result}", a)'] for result in DTYPES}
    rows["bool"] += [*COMPARISONS, "not a < b", "a < b or a == b", "a <= b and a != b", "a == a"]
    rows[dtype] += ["T.Select(a < b, a, b)", "T.if_then_else(a != b, B[here], A[here])"]
    if dtype == "bool":
        rows[dtype] += ["a and b", "a or b", "not a", "~a", "a ^ b", "T.min(a, b)", "T.max(a, b)"]
        rows["int32"] += ["a + b", "a - b"]
        return rows
    if dtype in INTEGERS:
        rows[dtype] += integer_expressions(dtype)
        rows["bool"] += ["a + b < a", f"a + T.{dtype}(1) > a", f"a - b < T.{dtype}(0)"]
        rows["int64"] += ['T.Cast("int64", a * b)', 'T.Cast("int64", T.Cast("uint8", a))']
    else:
        rows[dtype] += float_expressions(dtype)
        if target == "llvm" or dtype == "float16":  # otherwise the driver may fuse the two, and round only once
            rows[dtype].append("a * b + b")
        rows["bool"] += [f"T.{name}(a)" for name, intrinsic in INTRINSICS.items() if intrinsic.returns_bool]
        rows["float64"] += ['T.Cast("float64", a * b)', 'T.Cast("float64", T.Cast("float16", a))']
    for other in DTYPES[1:]:
        if other != dtype and np.dtype(other).itemsize == np.dtype(dtype).itemsize:
            # A NaN's payload is not promised, so it is kept away.
            rows[other].append(f'T.reinterpret("{other}{{lanes}}", T.Select(a == a, a, T.{dtype}(1)))')
    return rows


def program(dtype, rows, size, lanes, target):
    inputs = [f'{name}: T.Buffer(({size},), "{dtype}")' for name in ("A", "B", "Nonzero")]
    outputs = [f'{result}_rows: T.Buffer(({len(rows[result])}, {size}), "{result}")' for result in rows]
    here = f"T.Ramp(i * {lanes}, 1, {lanes})" if lanes > 1 else "i"
    body = ["a = A[here]", "b = B[here]", "nonzero = Nonzero[here]"] + [
        f"{result}_rows[{row}, here] = {text.format(lanes=f'x{lanes}' if lanes > 1 else '')}"
        for result in rows
        for row, text in enumerate(rows[result])
    ]
    loop = (
        f'T.thread_binding({size // lanes}, thread="blockIdx.x")' if target == "opencl" else f"range({size // lanes})"
    )
    header = f"@T.prim_func\ndef main({', '.join(inputs + outputs)}):\n    for i in {loop}:\n"
    return header + "".join(f"        {statement.replace('here', here)}\n" for statement in body)


def disagreements(text, got, expected):
    if expected.dtype.kind != "f":
        return got != expected
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    name = text.removeprefix("T.").partition("(")[0]
    if name in ("min", "max"):
        return ~same  # either zero is the smaller of 0.0 and -0.0
    if name not in INTRINSICS or name in EXACT_INTRINSICS:
        return ~same | ((expected == 0) & (np.signbit(got) != np.signbit(expected)))
    limits = np.finfo(expected.dtype)
    with np.errstate(all="ignore"):
        allowed = ALLOWED_ULPS[expected.dtype.name] * float(limits.eps) * np.abs(expected.astype(float)) + limits.tiny
        return ~same & ~(np.isfinite(expected) & (np.abs(got.astype(float) - expected) <= allowed))


@pytest.mark.parametrize(
    ("dtype", "lanes"),
    [pytest.param(dtype, 1, marks=[pytest.mark.long] * (dtype in LIKE_THEIR_NEIGHBOURS)) for dtype in DTYPES]
    + [pytest.param(dtype, 4, marks=() if dtype in QUICK_VECTORS else pytest.mark.long) for dtype in DTYPES],
)
@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_arithmetic_agrees_with_the_reference(target, dtype, lanes):
    edges = edge_values(dtype)
    size = -(-(edges.size**2) // lanes) * lanes
    a, b = (np.resize(grid, size) for grid in np.meshgrid(edges, edges))
    inputs = {"A": a, "B": b, "Nonzero": np.where(b == 0, np.ones_like(b), b)}
    rows = expressions(dtype, target)
    source = program(dtype, rows, size, lanes, target)
    submission = Submission(source.encode(), Options(target=target, repeat=1), pack_arrays(inputs))

    compilation = compile_request(Run(submission), machine())
    assert compilation.bundle, compilation.report.diagnostics
    execution = execute(compilation.bundle, compilation.report)
    assert execution.outputs, execution.report.diagnostics

    faults = []
    for result, texts in rows.items():
        key = f"{result}_rows"
        for text, got, expected in zip(texts, execution.outputs[key], compilation.bundle.expected[key], strict=True):
            if (wrong := np.flatnonzero(disagreements(text, got, expected))).size:
                at = wrong[0]
                faults.append(f"{text} with a={a[at]}, b={b[at]} is {got[at]}, not {expected[at]} ({wrong.size} cases)")
    assert not faults, "\n".join(faults)
