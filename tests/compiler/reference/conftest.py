import textwrap

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.tvmscript.module import parse_module
from compiler.job.options import Options
from compiler.reference.evaluate import evaluate
from compiler.reference.expect import expect
from compiler.reference.inputs import draw_inputs


class Program:
    """A loop function from its parameters and its body. The body's first line is line 3."""

    def __init__(self, params, body):
        body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        self.module = parse_module(f"@T.prim_func\ndef main({params}):\n{body}\n")

    def inputs(self, given=None, **options):
        return draw_inputs(self.module, given or {}, Options(**options))[0]

    def run(self, **given):
        return evaluate(self.module, self.inputs(given))

    def expect(self, given=None, **options):
        inputs = pack_arrays({name: np.asarray(value) for name, value in given.items()}) if given else None
        expectation = expect(self.module, self.module, self.module, inputs, Options(**options))
        if expectation.kernel_fault:
            raise DiagnosticError(expectation.kernel_fault)
        expectation.slack.widen_in_full()
        return expectation

    def fault(self, given=None, **options):
        with pytest.raises(DiagnosticError) as caught:
            self.expect(given, **options)
        return caught.value.diagnostic


@pytest.fixture
def program():
    return Program
