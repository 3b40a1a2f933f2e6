"""How numbers, prose and code are written on the page."""

import pytest

from compiler.common.diagnostic import Diagnostic
from compiler.results.report import PassSummary, Report
from web.results import highlight
from web.results.formatting import duration, prose
from web.results.option_names import option_changes
from web.results.outline import phases


@pytest.mark.parametrize(
    ("ms", "text"),
    [(0, "0 µs"), (0.01234, "12.3 µs"), (0.9996, "1.00 ms"), (1.5, "1.50 ms"), (320.4, "320 ms"), (12_345, "12.3 s")],
)
def test_a_duration_has_three_digits_and_its_unit(ms, text):
    assert duration(ms).replace("\N{NO-BREAK SPACE}", " ") == text


def test_backticks_mark_code_and_nothing_else_is_markup():
    assert prose("`i < n` in <b>") == "<code>i &lt; n</code> in &lt;b&gt;"


def test_a_fix_says_what_it_will_change():
    assert option_changes({"host": "llvm", "check": True}) == "set host to llvm and turn check on"
    assert option_changes({"disable_pass": []}) == "turn every pass on"
    assert option_changes({"dim": {"n": 8}}) == "set sizes to n=8"
    assert option_changes({"dim": {}}) == "clear the sizes"


def test_opencl_words_are_coloured():
    [line] = highlight.tokenize("__kernel void f(__global float4* A);\n", "opencl")
    assert {("keyword", "__kernel"), ("keyword", "__global"), ("type", "float4")} <= set(line)


def test_a_mark_may_cut_across_tokens():
    html = highlight.render([("keyword", "for"), ("", " i")], [(2, 4)])
    assert html == '<span class="syntax-keyword">fo</span><mark><span class="syntax-keyword">r</span> </mark>i'


def test_a_pass_that_runs_twice_has_two_keys_and_the_one_at_fault_is_not_folded():
    passes = [PassSummary(name=name, phase="Loops", changed=False, ms=0) for name in ("Simplify", "Unroll", "Simplify")]
    report = Report(passes=passes).stopped("rejected", Diagnostic(code="x", message="", pass_name="Simplify"))
    [(_, entries)] = phases(report)
    assert [(entry.key, entry.stopped, entry.folded) for entry in entries] == [
        ("Simplify", False, False),
        ("Unroll", False, True),
        ("Simplify.1", True, False),
    ]
