"""Has a driver build OpenCL C."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import pyopencl as cl

from compiler.common.diagnostic import DiagnosticError
from compiler.results.line_origin import LineOrigin
from compiler.runtime.build_log import explain_build_failure


def build_program(
    context: cl.Context, device_name: str, source: str, origins: Sequence[LineOrigin], *, optimises: bool
) -> cl.Program:
    [device] = context.devices
    options = ["-w"] if optimises else ["-w", "-cl-opt-disable"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    program = cl.Program(context, source)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pyopencl warns of any text in the log, and of the next line
        program.get_info(cl.program_info.NUM_DEVICES)  # keeps its disk cache out, which would lose a failure's log
        try:
            program.build(options)
        except cl.Error as error:
            log = program.get_build_info(device, cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
            raise DiagnosticError(explain_build_failure(log.strip() or str(error), origins, device_name)) from error
    return program
