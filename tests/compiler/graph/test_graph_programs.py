"""Graphs through the whole compiler, run on the processor and checked by the reference."""

import pytest

from compiler.compile import compile_request
from compiler.execute import execute
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from compiler.runtime.host import this_host
from tests.support.graphs import graph_text

CENTRE = """
@R.function
def centre(t: f32[a, b]):
    return t - R.mean(t, axis=1, keepdims=True)
"""
PROGRAM = graph_text(
    "x: f32[n, 2]", "dead = R.exp(x)\nreturn R.tanh(Module.centre(x) + R.const([1.0, 2.0])), x", CENTRE
)


def run(text, **options):
    submission = Submission(text.encode(), Options(target="llvm", repeat=1, **options))
    compilation = compile_request(Run(submission), Machine(host=this_host()))
    return execute(compilation.bundle, compilation.report).report if compilation.bundle else compilation.report


@pytest.mark.parametrize("name", ["InferType", "DeadCodeElimination", "FuseOps"])
def test_a_pass_that_only_improves_can_be_turned_off(name):
    assert run(PROGRAM, disable_pass=[name]).check.verdict == "matches"


@pytest.mark.parametrize("name", ["InlineFunctions", "LegalizeOps", "FuseTIR", "AOTLowerMain"])
def test_a_pass_that_is_needed_is_named_when_it_is_turned_off(name):
    (error,) = [each for each in run(PROGRAM, disable_pass=[name]).diagnostics if each.severity == "error"]
    assert error.code == "pass-required" and name in error.message and error.line


def test_inputs_keep_names_that_the_printer_reserves():
    text = graph_text("I: f32[3], range: f32[3], gv: f32[3]", "R.exp(I) + range + gv, I")
    assert run(text).check.verdict == "matches"
