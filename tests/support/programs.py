"""Compiling and running a text in this process, on the real device."""

import textwrap
from functools import cache

from compiler.common.arrays import pack_arrays
from compiler.compile import compile_request
from compiler.execute import Execution, execute
from compiler.job.choose import choose_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import request_for
from compiler.job.submission import Submission
from compiler.runtime.devices import list_devices
from compiler.runtime.host import this_host


@cache
def machine(device=None):
    return Machine(host=this_host(), device=choose_device(list_devices(), device))


def compiled(text, inputs=None, *, prepare=False, constants=None, **options):
    program = text if isinstance(text, bytes) else text.encode()
    archives = [None if arrays is None else pack_arrays(arrays) for arrays in (inputs, constants)]
    submission = Submission(program, Options(repeat=1, **options), *archives)
    return compile_request(request_for(submission, to_run=prepare), machine(options.get("device")))


def run(text, inputs=None, **options):
    compilation = compiled(text, inputs, prepare=True, **options)
    return execute(compilation.bundle, compilation.report) if compilation.bundle else Execution(compilation.report, {})


def checked_outputs(text, inputs=None, **options):
    execution = run(text, inputs, **options)
    report = execution.report
    assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics
    return execution.outputs


def refusal(text, **options):
    """The error for which a text is refused before anything runs."""
    report = compiled(text, **options).report
    assert report.status == "rejected"
    assert report.diagnostics[0].fix
    return report.diagnostics[0]


def stage_text(compilation, name):
    return compilation.trace.text([stage.name for stage in compilation.trace.stages].index(name))


def function(parameters, body):
    """A function whose body starts on line 3."""
    return f"@T.prim_func\ndef main({parameters}):\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
