"""Diffs by function, line and word."""

import html
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from compiler.results.trace import Listing, ScheduleStep, Trace, TracedStage
from web.results.diff.lines import diff_lines
from web.results.diff.module import compare_stages, compare_step, unified_text
from web.results.diff.words import changed_words, pair_lines


def plain(line):
    return html.unescape(re.sub(r"<[^>]+>", "", line.html))


def marked(old, new):
    spans = changed_words(old, new)
    return [[line[start:end] for start, end in side] for line, side in zip((old, new), spans, strict=True)]


def trace_of(*stages, steps=()):
    """Each stage is a list of (function, text)."""
    parts = list(dict.fromkeys(part for stage in stages for part in stage))
    return Trace(
        listings=[Listing(function=function, text=text, origins=[]) for function, text in parts],
        stages=[
            TracedStage(
                name=f"P{n}", phase="", lesson="", mark=f"# {n}\n", parts=list(map(parts.index, stage)), steps=steps
            )
            for n, stage in enumerate(stages)
        ],
    )


def test_only_the_changed_words_are_marked():
    assert marked("B[i * 4 + j] = A[(i * 4 + j) // 4]", "B[i * 4 + j] = A[i]") == [["(", " * 4 + j) // 4"], []]
    assert marked("    x = index_0", "x = index_1") == [["index_0"], ["index_1"]]


def test_neighbouring_changes_share_one_mark():
    assert marked("f(a + b)", "f(c - d)") == [["a + b"], ["c - d"]]


def test_a_line_is_paired_with_its_own_new_version():
    old = ['with T.block("C"):', "    vi = T.axis.spatial(8, i)", "    C[vi] = A[vi] + B[vi]"]
    assert pair_lines(old, ["C[i] = A[i] + B[i]"]) == [(2, 0)]


def test_a_store_is_paired_with_the_store_and_not_with_the_binding_put_into_it():
    old = ["vi = T.axis.spatial(4096, group * 256 + item)", "C[vi] = A[vi] + B[vi]"]
    assert pair_lines(old, ["C[group * 256 + item] = A[group * 256 + item] + B[group * 256 + item]"]) == [(1, 0)]


def test_unrelated_lines_are_not_paired():
    assert pair_lines(["for index in range(8):"], ["barrier = shared"]) == []


def test_a_line_that_only_moved_in_is_told_apart():
    [run] = diff_lines("A[i] = 0\n", "if i < 8:\n    A[i] = 0\n")
    assert [(old and plain(old), plain(new), new.reindented) for old, new in run.rows] == [
        (None, "if i < 8:", False),
        ("A[i] = 0", "    A[i] = 0", True),
    ]


def test_long_unchanged_stretches_fold_and_short_ones_do_not():
    def shape(length):
        middle = "".join(f"x{number} = 0\n" for number in range(length))
        return [(run.kind, len(run.rows)) for run in diff_lines(f"a = 1\n{middle}b = 1\n", f"a = 2\n{middle}b = 2\n")]

    assert shape(9) == [("changed", 1), ("same", 9), ("changed", 1)]
    assert shape(20) == [("changed", 1), ("same", 3), ("folded", 14), ("same", 3), ("changed", 1)]


def test_markup_in_a_program_stays_text():
    [run] = diff_lines('s = "<b>"\n', 's = "<script>"\n')
    [(_, new)] = run.rows
    assert "<script>" not in new.html
    assert plain(new) == 's = "<script>"'


WORDS = st.sampled_from(["    ", " ", "A", "[i]", "=", "<", "&", '"', '"""', "#", "for", "1", "é", "\t", "\f", "\\"])
TEXTS = st.lists(st.lists(WORDS, max_size=6).map("".join), max_size=14)


@given(TEXTS, TEXTS)
@settings(deadline=None, derandomize=True)
def test_each_side_of_a_diff_is_its_text_exactly(before, after):
    runs = diff_lines(*("".join(f"{line}\n" for line in text) for text in (before, after)))
    for side, text in enumerate((before, after)):
        lines = [row[side] for run in runs for row in run.rows if row[side]]
        assert [(line.number, plain(line)) for line in lines] == list(enumerate(text, 1))
    assert all(plain(old) == plain(new) for run in runs if run.kind != "changed" for old, new in run.rows)


def test_functions_are_matched_by_name_wherever_they_stand():
    trace = trace_of(
        [(None, "class M:\n"), ("gone", "g\n"), ("kept", "k\n"), ("main", "m\n")],
        [(None, "class M:\n"), ("main", "m2\n"), ("kernel", "n\n"), ("kept", "k\n")],
    )
    assert [(function.name, function.change) for function in compare_stages(trace, 1)] == [
        (None, "unchanged"),
        ("gone", "removed"),
        ("main", "changed"),
        ("kernel", "added"),
        ("kept", "unchanged"),
    ]


def test_a_step_compares_its_own_two_texts():
    step = ScheduleStep(function="main", call="sch.unroll(i)", before=1, after=2)
    trace = trace_of([("main", "a\n")], [("main", "b\n")], [("main", "c\n")], steps=[step])
    [function] = compare_step(trace, 2, 0)
    assert (function.name, function.before, function.after) == ("main", "b\n", "c\n")


def test_the_text_diff_leaves_out_the_marks():
    trace = trace_of([("main", "a\nb\n")], [("main", "a\nc\n")])
    assert unified_text(trace, 0) == ""
    assert unified_text(trace, 1) == "--- P0\n+++ P1\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
