"""Spellings that TVM prints part-way through its own pipeline, and that people write by hand, against NumPy."""

import numpy as np
import pytest

from tests.support.programs import checked_outputs, compiled, function, refusal, stage_text
from tests.support.schedules import assert_runs, matmul

A = np.arange(16, dtype="float32") * 3 % 7 - 2
VECTORS = 'A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float32")'


def result(text, inputs=None, **options):
    return checked_outputs(text, inputs or {"A": A}, profile="generic-gpu", check=True, **options)["B"]


COMPUTING = {
    "a thread that a pragma mentions first": (
        """
        blockIdx_x = T.int32()
        T.attr(blockIdx_x, "pragma_unroll_explicit", 1)
        T.attr({"pragma_scope": "seq"})
        T.launch_thread(blockIdx_x, 4)
        k = T.int32()
        with T.attr(k, "pragma_auto_unroll_max_step", 64):
            for k in range(4):
                B[blockIdx_x * 4 + k] = A[k + A.elem_offset]
        """,
        np.tile(A[:4], 4),
    ),
    "a scalar declared without a value": (
        """
        total: T.float32
        t = T.launch_thread("threadIdx.x", 16)
        total = A[t]
        total = total + total
        B[t] = total
        """,
        A * 2,
    ),
    "a tile with padded rows": (
        """
        tile = T.alloc_buffer((4, 4), strides=(5, 1), scope="shared")
        t = T.launch_thread("threadIdx.x", 16)
        tile[t // 4, t % 4] = A[t]
        B[t] = tile[t % 4, t // 4]
        """,
        A.reshape(4, 4).T.ravel(),
    ),
    "a view at an offset that a loop gives": (
        """
        for i in range(4):
            start = i * 4
            row = T.decl_buffer((4,), data=A.data, elem_offset=start)
            B[i] = row[1]
        """,
        [*A[1::4], *[0] * 12],
    ),
    "vectors and scalars in one pool of bytes": (
        """
        pool = T.alloc_buffer((128,), "uint8", scope="shared.dyn")
        wide = T.decl_buffer((4,), "float32x4", data=pool.data, scope="shared.dyn")
        narrow = T.decl_buffer((16,), data=pool.data, scope="shared.dyn")
        t = T.launch_thread("threadIdx.x", 4)
        wide[t + 4] = A[t * 4:t * 4 + 4]
        for k in range(4):
            B[t * 4 + k] = narrow[31 - t * 4 - k]
        """,
        A[::-1],
    ),
    "floats seen as their bits": (
        """
        bits = T.decl_buffer((16,), "uint32", data=B.data)
        for i in range(16):
            B[i] = A[i]
            bits[i] = bits[i] & T.uint32(2147483647)
        """,
        abs(A),
    ),
    "bits in lanes of another width": (
        """
        for i in range(16):
            quarters = T.reinterpret("uint8x4", A[i])
            B[i] = T.reinterpret("float32", quarters) + T.Cast("float32", T.Shuffle([quarters], [3]))
        """,
        A + A.view("uint8")[3::4],
    ),
    "shuffles": (
        """
        for i in range(2):
            low = T.vectorlow("float32x4", A[i * 8:i * 8 + 8])
            mixed = T.Shuffle([low, A[i * 8 + 4:i * 8 + 8]], [7, 0, 5, 2])
            B[i * 8:i * 8 + 8] = T.vectorcombine("float32x8", mixed, low)
        """,
        A.reshape(2, 8)[:, [7, 0, 5, 2, 0, 1, 2, 3]].ravel(),
    ),
    "a let inside an expression": (
        """
        x = T.float32()
        for i in range(16):
            B[i] = T.Let(T.fma(x, x, T.f32(1)), where={x: A[i] + 1.0})
        """,
        (A + 1) ** 2 + 1,
    ),
    "fixed-point multiplication": (
        """
        for i in range(16):
            B[i] = T.q_multiply_shift(T.Cast("int32", A[i]) * 5, 1610612736, 31, -1)
        """,
        np.floor(A * 5 * 0.75 / 2 + 0.5),
    ),
    "a vector that changes": (
        """
        total = T.Broadcast(T.float32(0), 4)
        for i in range(4):
            total = total + A[i * 4:i * 4 + 4]
            B[i * 4:i * 4 + 4] = total
        """,
        A.reshape(4, 4).cumsum(0).ravel(),
    ),
    "break and continue": (
        """
        for i, j in T.grid(4, 4):
            if j == 1:
                continue
            B[i * 4 + j] = 1.0
            if j == i:
                break
            B[i * 4 + j] = 2.0
        """,
        [1, 0, 0, 0, 2, 0, 2, 2, 2, 0, 1, 0, 2, 0, 2, 1],
    ),
    "break in a while": (
        """
        for t in T.thread_binding(16, thread="threadIdx.x"):
            k = 0
            while True:
                if k * k > t:
                    break
                k += 1
            B[t] = k
        """,
        np.floor(np.sqrt(np.arange(16))) + 1,
    ),
    "a step that is no constant": (
        """
        for t in range(3):
            for i in range(8, 16 * t - 16 + t // 2 - 1, 5 * t - 3 - t // 2 * 4):
                if i >= 0:
                    B[i] = B[i] + 1.0
        """,
        [0, 0, 1, 0, 0, 1, 0, 0, 2, 0, 0, 1, 0, 0, 1, 0],
    ),
    "a start that the body changes": (
        """
        first = 1
        for i in range(first, 8, 2):
            first = first + 1
            B[i] = 1.0
        """,
        [0, 1] * 4 + [0] * 8,
    ),
    "a constant worked out in doubles": (
        """
        for t in T.thread_binding(16, thread="threadIdx.x"):
            B[t] = A[t] * T.Cast("float32", T.ceil(T.log2(T.float64(40.0))))
        """,
        A * 6,
    ),
    "a reduction that TVM has already spread over threads": (
        """
        share = T.alloc_buffer((1,), scope="local")
        total = T.alloc_buffer((1,), scope="local")
        for t in T.thread_binding(8, thread="threadIdx.x"):
            share[0] = 0.0
            for k in range(2):
                with T.block("in_thread"):
                    vk = T.axis.reduce(16, k * 8 + t)
                    share[0] = share[0] + A[vk]
            with T.block("cross_thread"):
                vt = T.axis.reduce(8, t)
                T.attr(T.comm_reducer(lambda x, y: x + y, [T.float32(0)]), "reduce_scope", 0)
                T.tvm_thread_allreduce(T.uint32(1), share[0], T.bool(True), total[0], t)
            B[t] = total[0]
        """,
        [A.sum()] * 8 + [0] * 8,
    ),
}


@pytest.mark.parametrize("name", COMPUTING)
def test_a_spelling_computes_what_numpy_does(name):
    body, wanted = COMPUTING[name]
    np.testing.assert_array_equal(result(function(VECTORS, body)), wanted)


def test_the_lanes_of_a_vector_parameter_are_its_last_axis():
    parameters = 'A: T.Buffer((4,), "float32x4"), B: T.Buffer((4,), "float32x4")'
    text = function(parameters, "for i in range(4):\n    B[i] = A[3 - i]")
    np.testing.assert_array_equal(result(text, {"A": A.reshape(4, 4)}), A.reshape(4, 4)[::-1])


def test_a_macro_sees_its_own_names():
    text = """
scale = 2.0
@T.macro
def add_up(X, Y, at, count=2):
    total = T.float32(0)
    for k in range(count):
        total = total + X[at + k]
    Y[at] = total * scale
""" + function(VECTORS, "scale = 100.0\nfor k in range(15):\n    add_up(A, B, k)")
    np.testing.assert_array_equal(result(text), [*(A[:-1] + A[1:]) * 2, 0])


SPLIT = """
n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func
    def shift(A_ptr: T.handle("float32", "global"), B_ptr: T.handle("float32", "global"), n: T.int64):
        T.func_attr({"calling_conv": 2, "target": T.target("opencl")})
        cse_v1 = T.int64()
        B = T.decl_buffer((cse_v1,), data=B_ptr, elem_offset=0)
        with T.launch_thread("blockIdx.x", n) as row:
            A = T.Buffer((n * 4,), data=A_ptr)
            column = T.launch_thread("threadIdx.x", 4)
            B[row * 4 + column] = A[row * 4 + (column + 1) % 4]

    @T.prim_func
    def main(A: T.Buffer((n, 4), "float32"), B: T.Buffer((n, 4), "float32")):
        T.func_attr({"target": T.target("opencl", host="llvm")})
        LAUNCH
"""


@pytest.mark.parametrize(
    "launch",
    [
        'T.call_ffi_kernel("shift", A.data, B.data, n, n, 4, launch_params=["blockIdx.x", "threadIdx.x"])',
        'T.call_packed("shift", A.data, B.data, n, n, 4)',
    ],
)
def test_a_module_that_tvm_has_split_runs(launch):
    rows = A.reshape(4, 4)
    np.testing.assert_array_equal(result(SPLIT.replace("LAUNCH", launch), {"A": rows}), np.roll(rows, -1, 1))


def test_a_launch_must_agree_with_its_kernel():
    diagnostic = refusal(SPLIT.replace("LAUNCH", 'T.call_packed("shift", A.data, B.data, n, n, 8)'))
    assert (diagnostic.code, diagnostic.line) == ("shape-mismatch", 18)


def two_tiles(size, last_read):
    return function(
        VECTORS,
        f"""
        one = T.alloc_buffer(({size},), scope="shared")
        other = T.alloc_buffer(({size},), scope="shared")
        t = T.launch_thread("threadIdx.x", 16)
        for k in range({size // 16}):
            one[k * 16 + t] = A[t] + k
        for k in range({size // 16}):
            B[t] = T.max(B[t], one[k * 16 + 15 - t])
        for k in range({size // 16}):
            other[k * 16 + t] = B[t] - k
        for k in range({size // 16}):
            B[t] = T.min(B[t], other[k * 16 + 15 - t]) + 0.0 * {last_read}
        """,
    )


def test_tiles_take_turns_only_where_they_must_and_can():
    np.testing.assert_array_equal(result(two_tiles(2560, "1.0")), A)
    assert "one_then_other" not in stage_text(compiled(two_tiles(64, "1.0"), profile="generic-gpu"), "StorageRewrite")
    assert refusal(two_tiles(2560, "one[t]"), profile="generic-gpu").code == "local-memory-too-large"


@pytest.mark.parametrize(
    ("body", "code", "line"),
    [
        ('for t in T.thread_binding(4, thread="threadIdx.x"):\n    break', "unsupported", 4),
        ("for i in T.grid(()):\n    B[i] = 1.0", "syntax", 3),
        ('[] = T.launch_thread("threadIdx.x", 4)', "syntax", 3),
        ("B[0] = T.Shuffle([A[0:4]], [4])", "out-of-bounds", 3),
        ('half = T.decl_buffer((32,), "float16", data=A.data)\nB[0] = half[1]', "unsupported", 3),
        ("t = T.int32()\nT.launch_thread(t, 4)", "undefined-name", 4),
        ('T.call_packed("tvm.contrib.sort", A.data)', "unsupported", 3),
        ("@T.inline\ndef again():\n    again()\nagain()", "limit-exceeded", 5),
        ("@T.inline\ndef bump(x):\n    x = x + 1\nbump(1)", "unsupported", 4),
    ],
)
def test_a_near_miss_is_refused_at_its_line(body, code, line):
    diagnostic = refusal(function(VECTORS, body))
    assert (diagnostic.code, diagnostic.line) == (code, line)


def test_tiles_may_be_fused_with_loops_of_one_iteration():
    """As in the traces of TVM's auto-scheduler. Such a fusion leaves `f // 3` and `f % 3` where `f` stays below 3."""
    schedule = """
block = sch.get_block("C")
i, j, k = sch.get_loops(block)
i0, i1, i2 = sch.split(i, factors=[1, 4, 4])
j0, j1, j2 = sch.split(j, factors=[3, 1, 4])
sch.reorder(i0, j0, i1, j1, k, i2, j2)
group, item = sch.fuse(i0, j0), sch.fuse(i1, j1)
sch.bind(group, "blockIdx.x")
sch.bind(item, "threadIdx.x")
sch.reverse_compute_at(sch.cache_write(block, 0, "local"), item)
"""
    assert_runs(matmul(), schedule)


def across_threads(starts, update):
    return function(
        VECTORS + ', C: T.Buffer((1,), "float32")',
        f"""
        for i in T.thread_binding(1, thread="blockIdx.x"):
            for k in T.thread_binding(16, thread="threadIdx.x"):
                with T.block("fold"):
                    vi, vk = T.axis.spatial(1, i), T.axis.reduce(16, k)
                    with T.init():
                        B[vi] = {starts[0]}
                        C[vi] = {starts[1]}
                    {update[0]}
                    {update[1]}
        """,
    )


@pytest.mark.parametrize(
    ("starts", "update", "wanted"),
    [
        ((99.0, 0.0), ("B[vi] = T.min(B[vi], A[vk])", "C[vi] += A[vk]"), (A.min(), A.sum())),
        ((99.0, -99.0), ("if A[vk] < B[vi]: B[vi] = A[vk]", "if A[vk] > C[vi]: C[vi] = A[vk]"), (A.min(), A.max())),
        ((0.0, 0.0), ("if A[vk] > 0.0: B[vi] += A[vk]", "C[vi] = C[vi] + A[vk] - 1.0"), (A[A > 0].sum(), A.sum() - 16)),
        (
            (0.0, 0.0),
            ("B[vi] = T.Select(vk < 5, B[vi], B[vi] - A[vk])", "C[vi] += A[vk]"),
            (-A[5:].sum(), A.sum()),
        ),
    ],
)
def test_work_items_share_two_reductions_of_one_operand(starts, update, wanted):
    outputs = checked_outputs(across_threads(starts, update), {"A": A}, profile="generic-gpu", check=True)
    assert (outputs["B"][0], outputs["C"][0]) == wanted


def test_the_last_match_is_no_reduction():
    text = across_threads((0.0, 0.0), ("B[vi] = T.Select(A[vk] > 0.0, A[vk], B[vi])", "C[vi] += 1.0"))
    assert refusal(text).code == "unsupported"
