"""The schedules that TVM's tutorials teach, run on OpenCL, and the check of a finished schedule."""

import pytest

from tests.support.schedules import assert_runs, matmul, program, refusal, scheduled, stage

TILES = """
block = sch.get_block("C")
C_local = sch.cache_write(block, 0, "local")
i, j, k = sch.get_loops(block=block)
i0, iv, i1, i2 = sch.split(loop=i, factors=[None, 2, 4, 2])
j0, j1, j2 = sch.split(loop=j, factors=[None, 4, 2])
k0, k1 = sch.split(loop=k, factors=[None, 4])
sch.reorder(i0, j0, iv, i1, j1, k0, k1, i2, j2)
sch.reverse_compute_at(C_local, j1)
"""
BIND = """
sch.bind(sch.fuse(i0, j0), "blockIdx.x")
sch.bind(iv, "vthread.x")
sch.bind(sch.fuse(i1, j1), "threadIdx.x")
"""
FETCH = """
def fetch_together(index):
    tile = sch.cache_read(block, read_buffer_index=index, storage_scope="shared")
    sch.compute_at(tile, k0)
    _, tx, lanes = sch.split(sch.fuse(*sch.get_loops(tile)[-2:]), factors=[None, 16, 2])
    sch.bind(tx, "threadIdx.x")
    sch.vectorize(lanes)

for index in range(2):
    fetch_together(index)
"""
FINISH = 'sch.compute_at(sch.cache_read(block, 0, "local"), k1)\nsch.decompose_reduction(block, k0)\n'

DOUBLE = stage("B", "i:32", "B[vi] = A[vi] * 2.0")
MIRROR = program("A:32 C:32", "B:32", DOUBLE, stage("C", "i:32", "C[vi] = B[31 - vi]"))
ROW_SUM = stage("S", "i:5 k:R37", "S[vi] += A[vi, vk]", "S[vi] = 0.0")
CENTRE = program("A:5,37 C:5,37", "S:5", ROW_SUM, stage("C", "i:5 j:37", "C[vi, vj] = A[vi, vj] - S[vi]"))
ROWS = """
i, j = sch.get_loops("C")
sch.compute_at("S", i)
sch.bind(i, "blockIdx.x")
sch.bind(sch.split(j, [None, 8])[1], "threadIdx.x")
"""
SHARE_THE_SUM = 'sch.bind(sch.split(sch.get_loops("S")[-1], [None, 8])[1], "threadIdx.x")\n'
GROUPS = 'outer, inner = sch.split(sch.get_loops("C")[0], [None, 8])\nsch.bind(outer, "blockIdx.x")\n'
BOTH_BOUND = GROUPS + (
    'sch.compute_at("B", outer); sch.bind(inner, "threadIdx.x"); sch.bind(sch.get_loops("B")[1], "threadIdx.x")\n'
)


@pytest.mark.parametrize("order", [TILES + BIND + FETCH + FINISH, TILES + FETCH + BIND + FINISH], ids=["bind", "move"])
def test_tiled_matmul_in_either_order(order):
    source = assert_runs(matmul(19, 13, 10), order).sources.opencl
    assert "A_shared[64]" in source and "B_shared[32]" in source


def test_tiled_matmul_with_symbolic_sizes():
    assert_runs(matmul("m", 16, "n"), TILES + BIND + FETCH + FINISH, m=21, n=6)


def test_tiled_matmul_on_the_host():
    assert_runs(matmul(19, 13, 10), TILES + BIND + FETCH + FINISH, "llvm")


def test_halo():
    window = stage("C", "i:97 k:R7", "C[vi] += A[vi + vk] * W[vk]", "C[vi] = 0.0")
    steps = """
i0, i1 = sch.split(sch.get_loops("C")[0], [None, 32])
sch.bind(i0, "blockIdx.x")
sch.bind(i1, "threadIdx.x")
tile = sch.cache_read("C", 0, "shared")
sch.compute_at(tile, i1)
sch.bind(sch.split(sch.get_loops(tile)[-1], [None, 32])[1], "threadIdx.x")
"""
    assert "A_shared[38]" in assert_runs(program("A:103 W:7 C:97", "", window), steps).sources.opencl


@pytest.mark.parametrize("scope", ["shared", "local", "global"])
def test_a_total_across_work_items_reaches_all_of_them(scope):
    assert_runs(CENTRE, ROWS + SHARE_THE_SUM + f'sch.set_scope("S", 0, "{scope}")')


def test_rfactor_leaves_the_second_nest_to_the_default_schedule():
    steps = 'i, k = sch.get_loops("S"); rf = sch.rfactor(sch.split(k, [None, 8])[1], 1)\n'
    steps += (
        'i, k0, k1 = sch.get_loops(rf); sch.reorder(k1, k0); sch.bind(i, "blockIdx.x"); sch.bind(k1, "threadIdx.x")'
    )
    assert assert_runs(program("A:5,37 S:5", "", ROW_SUM), steps).sources.opencl.count("__kernel") == 2


def test_work_items_exchange_values_through_shared_memory():
    assert "barrier(" in assert_runs(MIRROR, BOTH_BOUND + 'sch.set_scope("B", 0, "shared")').sources.opencl


def test_a_total_that_every_work_item_computes_becomes_local():
    assert 'S = T.alloc_buffer((5,), "float32", scope="local")' in scheduled(CENTRE, ROWS)


@pytest.mark.parametrize(
    ("source", "schedule", "reason"),
    [
        (MIRROR, BOTH_BOUND, "writes the global `B[vi]` while another along threadIdx.x reads"),
        (MIRROR, BOTH_BOUND + 'sch.set_scope("B", 0, "local")', "another work-item along threadIdx.x writes"),
        (MIRROR, GROUPS + 'sch.set_scope("B", 0, "shared")', "ends with its kernel"),
        (MIRROR, GROUPS + 'sch.bind(inner, "blockIdx.x")', "both blockIdx.x"),
        (CENTRE, ROWS + 'sch.set_scope("S", 0, "shared")', "would update `S_shared[vi]`"),
        (
            MIRROR,
            GROUPS + 'sch.compute_at("B", outer); sch.set_scope("B", 0, "shared")\n'
            'sch.bind(inner, "blockIdx.y"); sch.bind(sch.get_loops("B")[1], "blockIdx.y")',
            "another work-group along blockIdx.y",
        ),
        (
            MIRROR,
            GROUPS + 'sch.bind(inner, "threadIdx.x"); sch.set_scope("B", 0, "shared")\n'
            'sch.compute_at("B", inner); sch.bind(sch.split(sch.get_loops("B")[-1], [None, 16])[1], "threadIdx.x")',
            "is longer than",
        ),
        (
            program("A:5,37 S:5 C:5", "", ROW_SUM, stage("C", "i:5", "C[vi] = S[vi] * 2.0")),
            'i, k = sch.get_loops("S"); sch.bind(i, "blockIdx.x"); sch.bind(k, "threadIdx.x")\n'
            'sch.reverse_compute_at("C", i)',
            "writes the global `S[vi]` while another",
        ),
        (
            matmul(),
            'i, j, k = sch.get_loops("C"); sch.bind(i, "blockIdx.x"); sch.bind(k, "threadIdx.x")\n'
            'sch.decompose_reduction("C", j)',
            "outside every threadIdx.x loop",
        ),
    ],
    ids=lambda value: value if len(value) < 70 and "\n" not in value else "",
)
def test_threads_may_not_change_the_result(source, schedule, reason):
    diagnostic = refusal(source, schedule)
    assert diagnostic.code == "illegal-schedule" and reason in diagnostic.message and diagnostic.related


def test_a_shared_tile_is_not_filled_from_a_local_one_of_which_each_work_item_has_a_part():
    source = program("X:7,3 Y:7,3", "", stage("Y", "j:3 i:7", "Y[vi, vj] = X[vi, vj] - X[T.min(vi + 1, 6), vj]"))
    schedule = [
        'items, _ = sch.get_loops("Y")',
        'sch.bind(items, "threadIdx.x")',
        'sch.compute_at(sch.cache_read("Y", 0, "local"), items)',
    ]
    scheduled(source, "\n".join(schedule))
    schedule.append('sch.cache_read("Y", 0, "shared")')
    assert "there is one `X_local_shared`" in refusal(source, "\n".join(schedule)).message
