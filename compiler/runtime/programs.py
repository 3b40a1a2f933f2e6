"""Has a driver build OpenCL C."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress

import pyopencl as cl

from compiler.common.diagnostic import DiagnosticError
from compiler.job.machine import POCL
from compiler.results.line_origin import LineOrigin
from compiler.runtime import pocl
from compiler.runtime.build_log import explain_build_failure


class _BuildFailed(Exception):
    """Its message is the driver's log."""


def build_program(
    context: cl.Context, device_name: str, source: str, origins: Sequence[LineOrigin], *, optimises: bool
) -> cl.Program:
    [device] = context.devices
    options = ["-w"] if optimises else ["-w", "-cl-opt-disable"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if device.platform.name == POCL and (shortened := pocl.with_own_declarations(source)):
        with suppress(_BuildFailed):  # it is then built as it was written, and that log is shown
            return _built(context, shortened, [*options, pocl.SKIP_HEADER])
    try:
        return _built(context, source, options)
    except _BuildFailed as failure:
        raise DiagnosticError(explain_build_failure(str(failure), origins, device_name)) from failure


def _built(context: cl.Context, source: str, options: list[str]) -> cl.Program:
    program = cl.Program(context, source)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pyopencl warns of any text in the log, and of the next line
        program.get_info(cl.program_info.NUM_DEVICES)  # keeps its disk cache out, which would lose a failure's log
        try:
            program.build(options)
        except cl.Error as error:
            log = program.get_build_info(context.devices[0], cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
            raise _BuildFailed(log.strip() or str(error)) from error
    return program
