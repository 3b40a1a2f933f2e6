"""Text in, text out, same numbers. Each file in tests/cases/passes can also be pasted into the playground.

`UPDATE_CASES=1` rewrites the expected halves. It cannot silence the reference.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.printer.module import print_module
from compiler.job.options import Options
from compiler.passes.pipeline import PASSES
from compiler.reference.evaluate import evaluate
from compiler.reference.inputs import draw_inputs
from tests.support.graphs import assert_same_outputs, new_context

DIVIDER = "# ---- expect ----\n"
CASES = sorted((Path(__file__).parent.parent / "cases" / "passes").glob("*.py"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_pass(path):
    source, expected = path.read_text().split(DIVIDER)
    before = after = parse_module(source)
    options = Options(**dict(re.findall(r"^# (offload): (.*)", source, re.MULTILINE)))
    for name in re.match(r"# pass: (.*)", source)[1].split(", "):
        after = PASSES[name].run(after, replace(new_context(), options=options))
    text = print_module(after).rstrip() + "\n"
    if os.environ.get("UPDATE_CASES"):
        path.write_text(source + DIVIDER + text)
    else:
        assert text == expected.rstrip() + "\n"
    inputs, _ = draw_inputs(before, {}, Options())
    assert_same_outputs(evaluate(after, inputs), evaluate(before, inputs))
