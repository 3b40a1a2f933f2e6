"""Advice works when it is followed, and each front door gives it in its own terms."""

import ast
import re
from pathlib import Path

import pytest

from compiler.job.wording import NAMES, OPTION, in_python, reworded
from tests.support.corpus import FAULTY
from tests.support.programs import compiled, function, run
from web.results.option_names import LABELS, on_the_page

ROOT = Path(__file__).parents[2]
FILL = function('A: T.Buffer((8,), "float32")', "for i in range(8):\n    A[i] = 1.0")
FORWARD = """
@I.ir_module
class Module:
    @T.prim_func
    def helper(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        for i in range(4):
            B[i] = A[i]

    @R.function
    def layer(x: R.Tensor((4,), "float32")):
        return R.call_tir(Module.helper, (x,), out_sinfo=R.Tensor((4,), "float32"))

    @R.function
    def forward(x: R.Tensor((4,), "float32")):
        return Module.layer(x)
"""
MISTAKES = {
    "host opencl": (FILL, {"host": "opencl"}, "a host cannot be OpenCL"),
    "host OpenCL": (FILL, {"host": "OpenCL"}, "a host cannot be OpenCL"),
    "host cuda": (FILL, {"host": "CUDA"}, "`cuda`, but a host cannot be a GPU"),
    "host inside the target": (FILL, {"target": "opencl -host=OpenCL"}, "`opencl`, but a host cannot be"),
    "a script's host": (FILL + 'target_host = "OpenCL"', {}, "a host cannot be OpenCL"),
    "an unknown host": (FILL, {"host": "arm"}, "no host"),
    "an unknown target": (FILL, {"target": "hexagon"}, "no target"),
    "an unknown library": (FILL, {"offload": "cudnn"}, "no library"),
    "an unknown size": (FILL, {"dim": {"n": 3}}, "no symbolic size"),
    "no main": (FORWARD, {}, "no function `main`"),
    "a pass that is needed": (FILL, {"disable_pass": ["SplitHostDevice"]}, "turned off"),
}


@pytest.mark.parametrize(("text", "options", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_fix_of_the_options_ends_in_a_match_and_no_note_undoes_it(text, options, words):
    error = run(text, **options).report.diagnostics[0]
    assert error.severity == "error" and words in error.message
    fixed = options | error.fix_options
    report = run(text, **fixed).report
    assert report.check.verdict == "matches"
    for note in report.diagnostics:
        assert "Leave out" not in note.fix and run(text, **fixed | note.fix_options).report.status == "ok"


@pytest.mark.parametrize("case", FAULTY, ids=str)
def test_a_fix_in_the_corpus_removes_its_fault(case):
    error = case.run().report.diagnostics[0]
    assert error.severity == "error" and error.fix
    if error.fix_options:
        assert run(case.program, case.inputs, **case.options | error.fix_options).report.status == "ok"


def test_the_entry_that_is_offered_is_the_one_that_nothing_calls():
    assert compiled(FORWARD).report.diagnostics[0].fix_options == {"entry": "forward"}


def test_the_name_of_a_target_ignores_letter_case():
    assert run(FILL, target="LLVM", host="Llvm").report.target == "llvm"
    assert run(FILL + 'target = "LLVM"').report.target == "llvm"
    assert run(FILL, target="OpenCL").report.target == "opencl"


def test_a_note_that_offers_the_scripts_target_does_that():
    text = FILL + 'target = "opencl"'
    (note,) = (each for each in run(text, target="llvm").report.diagnostics if each.code == "script-target")
    assert run(text, **note.fix_options).report.target == "opencl"


def test_each_front_door_has_its_own_terms():
    fix = "Use `--host llvm` and `--dim n=32`, with `--check`. `--other` stays."
    assert reworded(fix, on_the_page) == "Use Host `llvm` and Sizes `n=32` (under More), with Check. `--other` stays."
    assert reworded(fix, in_python) == "Use `host='llvm'` and `dim='n=32'`, with `check=True`. `--other` stays."


def test_the_page_has_a_control_for_every_option_that_a_diagnostic_names():
    paths = [path for folder in ("compiler", "tasks") for path in (ROOT / folder).rglob("*.py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    named = {found[1] for text in texts if isinstance(text, str) for found in OPTION.finditer(text)}
    assert {"host", "inputs"} < {name.replace("-", "_") for name in named} <= NAMES & LABELS.keys()

    form = (ROOT / "templates/playground/options.html").read_text(encoding="utf-8")
    labelled = re.findall(r'<label[^>]*>\s*([\w ]*?)\s*<(?:input|select) (?:name|id)="(\w+)"', form)
    assert len(labelled) > 10 and all(LABELS.get(name, label) == label for label, name in labelled if label)


@pytest.mark.parametrize(
    "text",
    [
        function('A: T.Buffer((HUGE,), "float32")', "A[0] = 1.0"),
        function('A: T.Buffer((8,), "float32")', "for i in range(HUGE):\n    A[i] = 1.0"),
        function('A: T.Buffer((9,), "float32")', "A[HUGE] = 1.0"),
        function('A: T.Buffer((8,), "int64")', "A[0] = HUGE"),
        '@R.function\ndef main(x: R.Tensor((HUGE,), "float32")):\n    return R.negative(x)',
        "def @main(%x: Tensor[(HUGE), float32]) { negative(%x) }",
    ],
    ids=["a buffer", "a bound", "an index", "an integer", "a tensor", "in Relay"],
)
def test_an_integer_that_is_too_large_is_told_to_shrink(text):
    error = run(text.replace("HUGE", str(2**70))).report.diagnostics[0]
    assert "below 2**63" in error.fix and "float" not in error.fix
    assert run(text.replace("HUGE", "8")).report.check.verdict == "matches"


@pytest.mark.parametrize("value", ["2**70", "(A[0] + 1.0) * 2**70"])
def test_where_a_float_is_meant_it_need_not_shrink(value):
    assert run(function('A: T.Buffer((1,), "float32")', f"A[0] = {value}")).outputs["A"] == [2.0**70]
