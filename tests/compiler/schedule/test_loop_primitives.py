"""split, fuse, reorder, add_unit_loop, and the primitives that say how a loop runs."""

import pytest

from tests.support.schedules import matmul, program, refusal, scheduled, stage

LOOPS = 'i, j, k = sch.get_loops("C")\n'
SKEWED = program("C:9,9", "", stage("C", "i:8 j:8", "C[vi + 1, vj] = C[vi, vj + 1] + 1.0"))
SUM = program("A:24 C:1", "", stage("C", "i:1 k:R24", "C[vi] = C[vi] + A[vk]", "C[vi] = 0.0"))
SPLIT_SUM = 'i, k = sch.get_loops("C")\nk0, k1 = sch.split(k, [None, 4])\n'


def argmax(tie_break):
    keep = "B[vi] > A[vi, vk] or B[vi] == A[vi, vk] and C[vi] < vk" if tie_break else "B[vi] >= A[vi, vk]"
    update = (
        f"at: T.int32 = T.Select({keep}, C[vi], vk); best: T.int32 = T.Select({keep}, B[vi], A[vi, vk]); "
        "C[vi] = at; B[vi] = best"
    )
    return program("A:3,24 C:3", "B:3", stage("C", "i:3 k:R24", update, "C[vi] = -1; B[vi] = -999"), dtype="int32")


def test_split_guards_only_a_tail():
    assert "T.where" not in scheduled(matmul(), LOOPS + "sch.split(i, [None, 4])")
    assert "T.where(i_0 * 5 + i_1 < 16)" in scheduled(matmul(), LOOPS + "sch.split(i, [None, 5])")


def test_split_and_fuse_take_symbolic_sizes():
    text = scheduled(matmul("m", "n"), LOOPS + "sch.split(sch.fuse(i, j), [None, 2, 4])", m=5, n=3)
    assert "i_j_fused_0, i_j_fused_1, i_j_fused_2, k in" in text


def test_an_aligned_loop_starts_early_by_what_its_row_is_past_a_multiple():
    copy = program("A:5,14 C:5,14", "", stage("C", "i:5 j:14", "C[vi, vj] = A[vi, vj] + 1.0"))
    loops = 'i, j = sch.get_loops("C")\n'
    text = scheduled(copy, loops + 'sch.align_loop(j, "A", 8, multiple=16)')
    assert "T.grid(5, 32)" in text and "j - i * 6 % 8" in text
    assert "T.where" not in scheduled(copy, loops + 'sch.align_loop(j, "A", 2)')
    assert "nothing inside `j` uses `B`" in refusal(copy, loops + 'sch.align_loop(j, "B", 8)').message


def test_reorder_may_move_a_reduce_loop_outward():
    assert "for k, j, i in T.grid(8, 12, 16)" in scheduled(matmul(), LOOPS + "sch.reorder(k, j, i)")


def test_loop_kinds():
    steps = "sch.reorder(k, j); sch.parallel(i); sch.vectorize(j); sch.unroll(k); sch.add_unit_loop(i)"
    text = scheduled(matmul(), LOOPS + steps)
    assert all(part in text for part in ("T.parallel(16)", "T.vectorized(12)", "T.unroll(8)", "for u in range(1)"))


def test_a_reduce_loop_may_be_bound_to_work_items():
    assert "threadIdx.x" in scheduled(SUM, SPLIT_SUM + 'sch.bind(i, "blockIdx.x"); sch.bind(k1, "threadIdx.x")')


def test_an_argmax_that_breaks_ties_may_be_reordered():
    assert "k_1, k_0 in" in scheduled(argmax(tie_break=True), SPLIT_SUM + "sch.reorder(k1, k0)")


def test_a_refusal_names_the_dependence_and_both_its_lines():
    diagnostic = refusal(SKEWED, '# skewed\ni, j = sch.get_loops("C")\nsch.reorder(j, i)')
    assert (diagnostic.code, diagnostic.line) == ("illegal-schedule", 3)
    assert "writes `C[vi + 1, vj]`" in diagnostic.message and "reads `C[vi, vj + 1]`" in diagnostic.message
    assert [each.line for each in diagnostic.related] == [7, 7]


def test_reorder_does_not_interleave_two_uses_of_a_scratch_buffer():
    sums = """    for i, k in T.grid(4, 5):
        if k == 0:
            S[0] = 0.0
        S[0] = S[0] + A[i, k]
        C[i, k] = S[0]
"""
    diagnostic = refusal(program("A:4,5 C:4,5", "S:1", sums), 'i, k = sch.get_loops("root"); sch.reorder(k, i)')
    assert "could reverse" in diagnostic.message


@pytest.mark.parametrize(
    ("source", "schedule", "reason"),
    [
        (matmul(), LOOPS + "sch.split(i, [2, 4])", "cover only 8"),
        (matmul(), LOOPS + "sch.split(i, [None, None])", "at most one `None`"),
        (matmul(), LOOPS + "sch.split(i, [None, 0])", "positive"),
        (matmul(), LOOPS + "sch.split(i, [None, 4]); sch.unroll(i)", "no longer exists"),
        (matmul(), LOOPS + "sch.fuse(i, k)", "not the whole body"),
        (matmul(), LOOPS + "sch.reorder(i, i)", "named once"),
        (matmul(), LOOPS + 'sch.bind(i, "warp")', "no thread called"),
        (matmul(), LOOPS + 'sch.bind(i, "blockIdx.x"); sch.split(i, [None, 2])', "already bound"),
        (matmul(), LOOPS + 'sch.bind(k, "blockIdx.x")', "cannot run at the same time"),
        (matmul(), LOOPS + "sch.vectorize(k)", "cannot run at the same time"),
        (matmul(), LOOPS + "sch.parallel(k)", "cannot run at the same time"),
        (matmul("m"), LOOPS + "sch.unroll(i)", "not a constant"),
        (SKEWED, 'i, j = sch.get_loops("C"); sch.bind(i, "threadIdx.x")', "cannot run at the same time"),
        (SUM.replace("= 0.0", "= 1.0"), SPLIT_SUM + 'sch.bind(k1, "threadIdx.x")', "count many times"),
        (argmax(tie_break=False), SPLIT_SUM + "sch.reorder(k1, k0)", "could reverse"),
        (argmax(tie_break=False), SPLIT_SUM + 'sch.bind(k1, "threadIdx.x")', "cannot run at the same time"),
        # After this reorder, some sums would take a step before the one that runs their T.init.
        (matmul(), LOOPS + "a, b = sch.split(sch.fuse(j, k), [None, 3]); sch.reorder(b, a)", "could reverse"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_refusals(source, schedule, reason):
    diagnostic = refusal(source, schedule)
    assert diagnostic.code == "illegal-schedule" and reason in diagnostic.message
