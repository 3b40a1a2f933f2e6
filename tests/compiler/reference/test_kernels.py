import numpy as np
import pytest

from compiler.common.limits import Limits
from compiler.reference import kernels


def test_a_shorter_loop_of_the_same_thread_masks_the_rest(program):
    outputs = program(
        'Y: T.Buffer((6,), "int32")',
        """
        own = T.alloc_buffer((1,), "int32", scope="local")
        for bx in T.thread_binding(1, thread="blockIdx.x"):
            own[0] = 7
            for a in T.thread_binding(2, thread="threadIdx.x"):
                own[0] = a
            for b in T.thread_binding(6, thread="threadIdx.x"):
                Y[b] = own[0]
        """,
    ).run()
    assert outputs["Y"].tolist() == [0, 1, 7, 7, 7, 7]


def test_each_virtual_thread_has_its_own_local_buffer(program):
    outputs = program(
        'Y: T.Buffer((3, 2), "int32")',
        """
        own = T.alloc_buffer((1,), "int32", scope="local")
        for v in T.thread_binding(3, thread="vthread.x"):
            for tx in T.thread_binding(2, thread="threadIdx.x"):
                own[0] = v * 10 + tx
                Y[v, tx] = own[0]
        """,
    ).run()
    assert outputs["Y"].tolist() == [[0, 1], [10, 11], [20, 21]]


def test_a_local_buffer_used_outside_a_virtual_thread_is_common_to_them(program):
    outputs = program(
        'Y: T.Buffer((2,), "int32")',
        """
        own = T.alloc_buffer((2,), "int32", scope="local")
        for tx in T.thread_binding(2, thread="threadIdx.x"):
            for v in T.thread_binding(2, thread="vthread.x"):
                own[v] = v + tx + 1
            Y[tx] = own[0] * own[1]
        """,
    ).run()
    assert outputs["Y"].tolist() == [2, 6]


def test_a_global_buffer_is_fresh_for_each_iteration_around_it(program):
    outputs = program(
        'Y: T.Buffer((2, 3), "int32")',
        """
        for bx in T.thread_binding(2, thread="blockIdx.x"):
            for tx in T.thread_binding(3, thread="threadIdx.x"):
                with T.block("item"):
                    scratch = T.alloc_buffer((1,), "int32")
                    scratch[0] = bx * 3 + tx
                    Y[bx, tx] = scratch[0]
        """,
    ).expect(check=True)
    assert outputs.expected["Y"].ravel().tolist() == list(range(6))


@pytest.mark.parametrize("scope", ["local", "shared"])
@pytest.mark.parametrize("start", [0, 1000])
def test_a_reduction_across_threads_starts_and_ends_in_every_work_item(program, scope, start):
    shares = program(
        'A: T.Buffer((2, 13), "int32"), Y: T.Buffer((2, 5), "int32")',
        f"""
        total = T.alloc_buffer((2,), "int32", scope="{scope}")
        ty = T.launch_thread("threadIdx.y", 2)
        tx = T.launch_thread("threadIdx.x", 5)
        for k in range(3):
            with T.block("sum"):
                vi = T.axis.spatial(2, ty)
                vk = T.axis.reduce(13, k * 5 + tx)
                T.where(k * 5 + tx < 13)
                with T.init():
                    total[vi] = {start}
                total[vi] = total[vi] + A[vi, vk]
        Y[ty, tx] = total[ty]
        """,
    )
    assert shares.run()["Y"].tolist() == [[row.sum() + 5 * start] * 5 for row in shares.inputs()["A"]]


def test_whole_shaped_tiles_take_only_the_room_that_they_use(program, monkeypatch):
    monkeypatch.setattr("compiler.common.limits._in_force", Limits(tensor_mb=16))  # a copy for each work-item is 64 MB
    transpose = program(
        "A: T.Buffer((512, 512)), B: T.Buffer((512, 512))",
        """
        tile = T.alloc_buffer((512, 512), scope="shared")
        own = T.alloc_buffer((512, 512), scope="local")
        by = T.launch_thread("blockIdx.y", 16)
        bx = T.launch_thread("blockIdx.x", 16)
        ty = T.launch_thread("threadIdx.y", 8)
        tx = T.launch_thread("threadIdx.x", 8)
        for a, b in T.grid(4, 4):
            tile[by * 32 + a * 8 + ty, bx * 32 + b * 8 + tx] = A[by * 32 + a * 8 + ty, bx * 32 + b * 8 + tx]
        for a, b in T.grid(4, 4):
            own[bx * 32 + ty * 4 + a, by * 32 + tx * 4 + b] = tile[by * 32 + tx * 4 + b, bx * 32 + ty * 4 + a]
        for a, b in T.grid(4, 4):
            B[bx * 32 + ty * 4 + a, by * 32 + tx * 4 + b] = own[bx * 32 + ty * 4 + a, by * 32 + tx * 4 + b]
        """,
    )
    monkeypatch.setattr(kernels, "MAX_PRIVATE_ELEMENTS", 1 << 20)
    np.testing.assert_array_equal(transpose.run()["B"], transpose.inputs()["A"].T)


def test_a_guard_inside_a_vector_applies_lane_by_lane(program):
    outputs = program(
        "A: T.Buffer((3,)), B: T.Buffer((4,))",
        "B[0:4] = T.if_then_else(T.Ramp(0, 1, 4) < T.Broadcast(3, 4), A[T.Ramp(0, 1, 4)], T.Broadcast(9.0, 4))",
    ).run(A=np.float32([1, 2, 3]))
    assert outputs["B"].tolist() == [1, 2, 3, 9]


def test_a_barrier_in_a_loop_of_uneven_length_diverges(program):
    fault = program(
        "Y: T.Buffer((4,))",
        """
        tx = T.launch_thread("threadIdx.x", 4)
        for k in range(tx // 3 + 1):
            T.tvm_storage_sync("shared")
        Y[tx] = 1.0
        """,
    ).fault()
    assert (fault.code, fault.line) == ("divergent-barrier", 5)
    assert "1 work-item would wait" in fault.message


def test_a_whole_group_may_skip_a_barrier(program):
    outputs = program(
        "Y: T.Buffer((2, 4))",
        """
        bx = T.launch_thread("blockIdx.x", 2)
        tx = T.launch_thread("threadIdx.x", 4)
        if bx * 4 + tx < 4:
            T.tvm_storage_sync("shared")
            Y[bx, tx] = 1.0
        """,
    ).run()
    assert outputs["Y"].sum(axis=1).tolist() == [4, 0]
