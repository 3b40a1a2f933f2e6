"""The primitives that take guards and special cases out of inner loops."""

import pytest

from tests.support.schedules import assert_runs, matmul, program, refusal, scheduled, stage

TILES = """i, j, k = sch.get_loops("C")
copy = sch.cache_write("C", 0, "local")
j, ji = sch.split(j, [None, 4])
sch.reorder(j, i, k, ji)
sch.reverse_compute_at(copy, i)
"""
SPLIT = 'tile, lane = sch.split(sch.get_loops("B")[0], [None, 4])\n'
SHIFT = "sch.shift_last_tile(tile)"
BY_HAND = 'sch.shift_last_tile(sch.get_loops("B")[0])'


def along(body, parameters="A:10 B:10"):
    return program(parameters, "", stage("B", "i:10", body))


def tiled(guard="t * 4 + v < 10", body="B[vi] = A[vi]"):
    lines = ["vi = T.axis.spatial(10, t * 4 + v)", f"T.where({guard})", *body.split("; ")]
    block = "".join(f"            {line}\n" for line in lines)
    return program("A:10 B:10", "", f'    for t, v in T.grid(3, 4):\n        with T.block("B"):\n{block}')


def test_tiles_that_were_cut_by_hand_can_be_shifted():
    assert "T.min(t * 4, 6)" in scheduled(tiled(), BY_HAND)


def test_a_shifted_tile_is_computed_and_stored_whole():
    text = scheduled(matmul(5, 10, 3), TILES + "sch.shift_last_tile(j)")
    assert "T.min(j_0 * 4, 6)" in text
    assert "T.where" not in text


def test_with_its_guard_kept_the_tiles_can_go_to_work_groups():
    schedule = TILES + 'sch.shift_last_tile(j, keep_guard=True); sch.bind(j, "blockIdx.x")'
    assert scheduled(matmul(5, 10, 3), schedule).count("T.where") == 1
    assert_runs(matmul(5, 10, 3), schedule)
    assert "same time" in refusal(matmul(5, 10, 3), schedule.replace("True", "False")).message


@pytest.mark.parametrize("source", [along("B[vi] = B[vi] + 1.0"), along("B[vi] = A[vi] + 1.0")], ids=["own", "shared"])
def test_an_element_that_may_be_updated_in_place_is_stored_once(source):
    assert "T.where" in scheduled(source, SPLIT + SHIFT)


@pytest.mark.parametrize(
    ("source", "schedule", "reason"),
    [
        (along("B[vi + 1] = B[vi] + A[vi]", "A:10 B:11"), SPLIT + SHIFT, "share elements"),
        (along("B[vi // 2] = A[vi]"), SPLIT + SHIFT, "share elements"),
        (along("B[vi] = A[vi]"), SPLIT.replace("4", "5") + SHIFT, "not cut into tiles"),
        (along("B[vi] = A[vi]"), SPLIT.replace("4", "16") + SHIFT, "not cut into tiles"),
        (along("B[vi] = A[vi]"), SPLIT + "sch.shift_last_tile(lane)", "not cut into tiles"),
        (matmul(), 'k, _ = sch.split(sch.get_loops("C")[2], [None, 3]); sch.shift_last_tile(k)', "not cut into tiles"),
        (program("A:n B:n", "", stage("B", "i:n", "B[vi] = A[vi]")), SPLIT + SHIFT, "not cut into tiles"),
        (tiled("not (t * 4 + v >= 10 or t * 4 + v == 5)"), BY_HAND, "not cut into tiles"),
        (tiled(body="M = T.match_buffer(B[vi:vi + 1], (1,)); M[0] = M[0] + 1.0"), BY_HAND, "just plain blocks"),
    ],
    ids=["scan", "two to one", "whole", "short", "inner", "sum", "symbolic", "two tests", "window"],
)
def test_a_tile_that_cannot_move_is_refused(source, schedule, reason):
    assert reason in refusal(source, schedule).message


def summed(start):
    body = f"""    for i in range(3):
        with T.block("start"):
            vi = T.axis.spatial(3, i)
            B[vi] = {start}
        for k in range(n):
            with T.block("B"):
                vi, vk = T.axis.remap("SR", [i, k])
                B[vi] = B[vi] + A[vi, vk]
"""
    return program("A:3,n B:3", "", body)


@pytest.mark.parametrize("size", [0, 1, 5])
def test_a_composed_reduction_still_starts_its_totals_when_it_is_empty(size):
    text = scheduled(summed(0.0), 'sch.compose_reduction("B")', n=size)
    assert "T.init()" in text and "T.max(n, 1)" in text


def test_only_the_identity_can_stand_in_for_a_step():
    assert "unchanged" in refusal(summed(1.0), 'sch.compose_reduction("B")').message
    reducing = summed(0.0).replace("(3, i)\n", "(3, i)\n            vz = T.axis.reduce(1, 0)\n")
    assert "do not follow a block" in refusal(reducing, 'sch.compose_reduction("B")').message
    assert "do not follow a block" in refusal(matmul(), 'sch.compose_reduction("C")').message
