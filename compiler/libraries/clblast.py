"""CLBlast, a BLAS for OpenCL: float32 matrix products, with or without a bias."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from ctypes import POINTER, c_float, c_int, c_size_t, c_void_p
from functools import partial

from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.dtype import FLOAT32
from compiler.ir.expr import Buffer
from compiler.ir.graph import CallOperator
from compiler.ir.origin import Origin
from compiler.ir.stmt import Suite
from compiler.ir.visit import substitute_all
from compiler.libraries.library import BufferParameter, Library, Routine
from compiler.libraries.patterns import CallPattern, MatchedTensor, Pattern
from compiler.ops.loops import Loops, Tensor
from compiler.ops.sizes import same_shape

# Routines


def _gemm_meaning(a: Array, b: Array, c: Array, m: int, n: int, k: int, transposed: int, accumulate: int) -> None:
    """C = A B, or C += A B. B may be stored transposed. If any size is 0, nothing is touched."""
    if min(m, n, k) > 0:
        product = a.astype(float) @ (b.reshape(n, k).T if transposed else b)
        c[...] = c + product if accumulate else product


def _gemm_work(m: int, n: int, k: int, transposed: int, accumulate: int) -> tuple[int, int]:
    if min(m, n, k) <= 0:
        return 0, 0
    return 2 * m * n * k, FLOAT32.bytes * (m * k + k * n + m * n * (2 if accumulate else 1))


_GEMM_IN_C = """\
if (m <= 0 || n <= 0 || k <= 0) return 0;
return CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, transposed ? CLBlastTransposeYes : CLBlastTransposeNo,
                    m, n, k, 1, A, 0, k, B, 0, transposed ? k : n, accumulate ? 1 : 0, C, 0, n, &queue, NULL);
"""

GEMM = Routine(
    "clblast",
    "gemm",
    buffers=(
        BufferParameter("A", FLOAT32, ("m", "k")),
        BufferParameter("B", FLOAT32, ("k", "n")),
        BufferParameter("C", FLOAT32, ("m", "n"), is_written=True),
    ),
    integers=("m", "n", "k", "transposed", "accumulate"),
    meaning=_gemm_meaning,
    work=_gemm_work,
    first_calls=[(8, 8, 8, transposed, 0) for transposed in (0, 1)],
    c_body=_GEMM_IN_C,
)

# Patterns


def _patterns() -> Iterator[Pattern]:
    products = [
        ("dense", CallPattern("linear", ("data", "weight"))),
        ("dense", CallPattern("matmul", ("data", CallPattern("permute_dims", ("weight",), _unless_swapping)))),
        ("matmul", CallPattern("matmul", ("data", "weight"))),
    ]
    biased = [("dense", CallPattern("linear", ("data", "weight", "bias")))]
    biased += [(name, CallPattern("add", args)) for name, tree in products for args in ((tree, "bias"), ("bias", tree))]
    for suffix, trees in (("_bias", biased), ("", products)):
        for name, tree in trees:
            transposed = name == "dense"
            yield Pattern(f"clblast.{name}{suffix}", tree, partial(_objection, transposed), partial(_gemm, transposed))


def _unless_swapping(call: CallOperator) -> str:
    swaps = call.attributes["axes"] is None or [axis % 2 for axis in call.attributes["axes"]] == [1, 0]
    return "" if swaps else "is not the transpose of a matrix"


def _objection(transposed: bool, inputs: Mapping[str, MatchedTensor], result: MatchedTensor) -> str:
    """One matrix of weights for all rows, and a bias that does not make the result any larger than the product."""
    for each in (*inputs.values(), result):
        if each.type.dtype is not FLOAT32:
            return f"{each.label} is {each.type.dtype}, and only float32 is taken"
    data, weight = inputs["data"].type.shape, inputs["weight"].type.shape
    if len(weight) != 2:
        return f"{inputs['weight'].label} has rank {len(weight)}, and `gemm` needs one matrix of weights"
    if not same_shape(result.type.shape, (*data[:-1], weight[0 if transposed else 1])):
        return f"the bias gives {result.label} another shape than the product has"
    return ""


# Code generation


def _gemm(transposed: bool, inputs: Mapping[str, Tensor], result: Buffer, origin: Origin) -> Suite:
    """BLAS has no bias, but it can add to what is there. So a kernel of ours first fills the result with the bias.

    Where k may be 0 it fills in zeros at least, since CLBlast would then write nothing.
    """
    data, weight, bias = inputs["data"], inputs["weight"], inputs.get("bias")
    m, n, k = build.product(data.shape[:-1], origin), result.shape[-1], data.shape[-1]
    fill: Suite = ()
    if bias or not build.int_value(k):
        loops = Loops("bias" if bias else "zeros", origin)
        start = loops.compute(result.shape, bias.stretched if bias else lambda i: loops.const(0, FLOAT32))
        fill = substitute_all(loops.stages_for(start)[0].nest, {start.buffer: result})
    flags = [build.index(int(flag), origin) for flag in (transposed, bool(fill))]
    return (*fill, GEMM.call([data.buffer, weight.buffer, result], [m, n, k, *flags], origin))


# The device context

_ROW_MAJOR, _AS_STORED, _TRANSPOSED = 101, 111, 112  # from clblast_c.h
_MATRIX = (c_void_p, c_size_t, c_size_t)  # the buffer, an offset, and the length of a stored row
_SGEMM = ctypes.CFUNCTYPE(
    c_int, *[c_int] * 3, *[c_size_t] * 3, c_float, *_MATRIX, *_MATRIX, c_float, *_MATRIX, POINTER(c_void_p), c_void_p
)


class _Context:
    """CLBlast needs only our queue. It builds its kernels at the first call, and keeps them for the process."""

    def __init__(self, library: ctypes.CDLL, queue: int) -> None:
        self._sgemm = _SGEMM(("CLBlastSgemm", library))
        self._queue = c_void_p(queue)

    def enqueue(self, routine: str, buffers: Sequence[int], integers: Sequence[int]) -> int:
        (a, b, c), (m, n, k, transposed, accumulate) = buffers, integers
        if min(m, n, k) <= 0:
            return 0
        layouts = (_ROW_MAJOR, _AS_STORED, _TRANSPOSED if transposed else _AS_STORED)
        factors, beta = (a, 0, k, b, 0, k if transposed else n), 1.0 if accumulate else 0.0
        status: int = self._sgemm(*layouts, m, n, k, 1.0, *factors, beta, c, 0, n, ctypes.byref(self._queue), None)
        return status


CLBLAST = Library(
    "clblast",
    patterns=tuple(_patterns()),
    routines={"gemm": GEMM},
    open=_Context,
    c_header="clblast_c.h",
    link_flag="-lclblast",
)
