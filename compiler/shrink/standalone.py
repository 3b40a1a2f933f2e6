"""A short script that shows a fault with TVM alone. It fails while the fault is there, and succeeds once it is gone."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from compiler.common.arrays import Array, unpack_arrays
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.number_types import is_float
from compiler.compile import Compilation
from compiler.disputes import with_whole_slack
from compiler.engines.engine import Program
from compiler.engines.tvm.events import TvmJob
from compiler.engines.tvm.jobs import JobAndFiles, has_threads, job_for
from compiler.ir.graph import GraphFunction
from compiler.job.choose import target_kind
from compiler.job.tvm_passes import path_of
from compiler.reference.compare import TOLERANCES, tolerance, typical_magnitude
from compiler.results.bundle import Bundle
from compiler.results.report import Report
from compiler.shrink.faults import fault_of
from compiler.shrink.launches import Launches, launches_of
from compiler.shrink.literals import array_literal, comment, number_literal, text_literal

_TITLE = '"""Shows a fault with TVM alone. It exits with an error for as long as the fault is there."""'
_STANDARD_MODULES = {"base64": "base64.b64decode(", "zlib": "zlib.decompress("}
_SCALARS = {
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}

_IMPORTER = "from tvm.relax.frontend.onnx import from_onnx"
_TURNED_OFF = """@tvm.instrument.pass_instrument
class TurnOff:
    def should_run(self, mod, info):
        return not any(name in (info.name, info.name.rpartition(".")[2]) for name in {off!r})

"""
_LEAVES = """def leaves(value):
    return [value.numpy()] if hasattr(value, "numpy") else [leaf for field in value for leaf in leaves(field)]
"""
_BUILD_KERNELS = """import pyopencl as cl

def sources(module):
    return [module.inspect_source()] if module.kind == "opencl" else sum(map(sources, module.imports), [])

context = cl.create_some_context(interactive=False)
kernels = cl.Program(context, "".join(sources(built.mod))).build()"""


def script_for(compilation: Compilation, report: Report) -> str:
    """`report` is the final one of a job on TVM. A fault that TVM alone cannot show is a DiagnosticError."""
    program, bundle, fault = compilation.program, compilation.bundle, fault_of(report)
    is_of_build = fault is not None and fault.code == "engine-error" and bundle is None
    if program is None or fault is None or not (is_of_build or bundle):
        message = "A script can show an error of TVM's, or what goes wrong when its code runs. This job has neither."
        raise DiagnosticError.saying("unsupported", message, "Report it with its link instead.")
    module = next(stage.module for stage in reversed(compilation.stages) if stage.module)  # after any own schedule
    job, files, _ = job_for(program, module, report.engine.version)
    guilty = report.check.guilty
    if guilty and guilty.kind == "importer" and not has_threads(module):  # so any target shows it
        job = job.replace(target="llvm", host=None, passes=[], builds=True)
    parts = [_heading(fault, report), _program(JobAndFiles(job, files)), _build(job)]
    if bundle:
        is_checked = fault.code not in ("engine-error", "driver-build-failed")  # for those, not to fail is enough
        parts += _run(
            program, with_whole_slack(bundle), job, compilation.trace.kernel_parameters, is_checked=is_checked
        )
    body = "\n\n".join("\n".join(part) for part in parts)
    imports = [f"import {name}" for name, use in _STANDARD_MODULES.items() if use in body]
    imports += ["import numpy as np"] * ("np." in body) + ["import onnx"] * job.is_onnx + ["import tvm"]
    imports += ["import tvm.s_tir.dlight"] * any(each.packages == ["dlight"] for each in job.passes)
    imports += ["from tvm import relax", _IMPORTER if job.is_onnx else job.imports.splitlines()[-1]]
    return "\n".join([_TITLE, "", *imports, "", body]) + "\n"


def _heading(fault: Diagnostic, report: Report) -> list[str]:
    if fault.code == "engine-error":
        return comment(fault.message)
    guilty = report.check.guilty
    step = f" The first wrong step is {guilty.name}." if guilty and guilty.name else ""
    return comment(f"With TVM {report.engine.version}: {fault.message}{step}")


def _program(asked: JobAndFiles) -> list[str]:
    if asked.job.is_onnx:
        return [f"model = {_model(asked.files['program'])}", "mod = from_onnx(model)"]
    constants = [
        f'    {name!r}: relax.const({array_literal(array)}, "{array.dtype}"),'
        for name, array in unpack_arrays(asked.files["constants.npz"]).items()
    ]
    return [
        *(["constants = {", *constants, "}", ""] if constants else []),
        asked.files["program"].decode(),
        "mod = Module",
    ]


def _model(data: bytes) -> str:
    """As ONNX's text, unless that would lose some of it."""
    import onnx

    def tensors(model: onnx.ModelProto) -> list[bytes]:
        held = [each.t for node in model.graph.node for each in node.attribute if each.HasField("t")]
        return [onnx.numpy_helper.to_array(each).tobytes() for each in (*model.graph.initializer, *held)]

    model = onnx.load_model_from_string(data)
    try:
        if tensors(onnx.parser.parse_model(text := onnx.printer.to_text(model))) == tensors(model):
            return f"onnx.parser.parse_model({text_literal(text)})"
    except onnx.parser.ParseError:
        pass
    return f"onnx.load_model_from_string({array_literal(np.frombuffer(data, np.uint8))}.tobytes())"


def _build(job: TvmJob) -> list[str]:
    lines = [f"target = tvm.target.Target({job.target!r}{f', host={job.host!r}' if job.host else ''})"]
    off = _TURNED_OFF.format(off=job.off).splitlines() if job.off else []
    instruments = "instruments=[TurnOff()]" if off else ""
    steps = []
    for each in job.passes:
        first, *others = map(path_of, each.packages)
        found = f"next(getattr(p, {each.name!r}) for p in ({first}, {', '.join(others)}) if hasattr(p, {each.name!r}))"
        steps += each.as_python(found if others else f"{first}.{each.name}", instruments)
    lines += ["with target:", *_indented(steps)] if steps else []
    return [*off, *lines, *(job.settings.around("built = tvm.compile(mod, target)", instruments) if job.builds else [])]


def _run(
    program: Program, bundle: Bundle, job: TvmJob, parameters: dict[str, list[str]], *, is_checked: bool
) -> Iterator[list[str]]:
    """The arguments, a call that leaves `outputs`, and a check of each."""
    entry, arguments = program.module.functions[program.module.entry], bundle.program.arguments
    given = [each for each in arguments if not each.is_result][: len(getattr(entry, "params", ()))]
    values = [
        number_literal(bundle.values[each.name][()]) if each.scalar else array_literal(bundle.values[each.name])
        for each in given
    ]
    yield ["inputs = [", *_indented([f"{value}," for value in values]), "]"]
    keys = [each.output for each in arguments if each.output is not None] or [*bundle.expected]
    is_on_host = target_kind(job.target) == "llvm"
    call = [f"device = tvm.{'cpu' if is_on_host else 'opencl'}()"]
    call += ["arguments = [tvm.runtime.tensor(x, device) if isinstance(x, np.ndarray) else x for x in inputs]"]
    if isinstance(entry, GraphFunction):
        keys = sorted(keys, key=int)
        call += ["", _LEAVES, f"outputs = leaves(relax.VirtualMachine(built, device)[{entry.name!r}](*arguments))"]
    else:
        written = ", ".join(f"arguments[{at}].numpy()" for at, each in enumerate(given) if each.output is not None)
        call += [f"built.jit()[{entry.name!r}](*arguments)", f"outputs = [{written}]"]
    if is_on_host:
        yield call
    else:
        instead = _BUILD_KERNELS.splitlines()
        if is_checked:
            found = program.machine.device and launches_of(bundle, program.machine.device)
            lacking = ['raise SystemExit("This needs a TVM that was built with USE_OPENCL.")']
            instead = (
                instead + _launch(found, bundle, [each.name for each in given], keys, parameters) if found else lacking
            )
        yield [
            "if tvm.opencl().exist:",
            *_indented(call),
            "else:  # TVM's wheels have no OpenCL runtime",
            *_indented(instead),
        ]
    for at, key in enumerate(keys if is_checked else ()):
        if key in bundle.expected:
            yield _check(f"outputs[{at}]", bundle.expected[key], bundle.slack.get(key))


def _launch(
    found: Launches, bundle: Bundle, inputs: list[str], keys: list[str], parameters: dict[str, list[str]]
) -> list[str]:
    """What TVM's host code would do."""
    lines, sizes = ["queue = cl.CommandQueue(context)"], [max(size, 1) for size in found.sizes]
    lines += [f"buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, size) for size in {sizes}]"]
    arguments = {each.name: each for each in bundle.program.arguments}
    for at, name in found.contents.items():
        if not arguments[name].is_result and bundle.values[name].size:
            value = f"inputs[{inputs.index(name)}]" if name in inputs else array_literal(bundle.values[name])
            lines.append(f"cl.enqueue_copy(queue, buffers[{at}], {value})")
    for kernel, given, grid in found.launches:
        listed = ", ".join(map(_kernel_argument, given, parameters[kernel]))
        lines.append(f"cl.Kernel(kernels, {kernel!r})(queue, {grid.global_size}, {grid.group_size}, {listed})")
    results = {arguments[name].output: (at, bundle.values[name]) for at, name in found.contents.items()}
    empty = (f'np.empty({results[key][1].shape}, "{results[key][1].dtype}")' for key in keys)
    lines.append(f"outputs = [{', '.join(empty)}]")
    return lines + [
        f"cl.enqueue_copy(queue, outputs[{at}], buffers[{results[key][0]}])"
        for at, key in enumerate(keys)
        if results[key][1].size
    ]


def _kernel_argument(given: int | bytes, declaration: str) -> str:
    if isinstance(given, int):
        return f"buffers[{given}]"
    name = _SCALARS.get(re.sub(r"^u| .*", "", declaration), "")
    dtype = np.dtype(name if name and np.dtype(name).itemsize == len(given) else f"i{len(given)}")
    return f"np.{dtype.name}({number_literal(np.frombuffer(given, dtype)[0])})"


def _check(output: str, expected: Array, slack: Array | None) -> list[str]:
    """It allows what the reference allows."""
    lines = [f"expected = {array_literal(expected)}"]
    lines += [f"assert ({output}.shape, {output}.dtype) == (expected.shape, expected.dtype), {output}"]
    if not is_float(expected.dtype):
        if slack is None or (slack == expected).all():
            return [*lines, f"np.testing.assert_array_equal({output}, expected)"]
        lines.append(f"is_certain = {array_literal(np.asarray((slack == expected).all(axis=0)))}")
        return [*lines, f"np.testing.assert_array_equal({output}[is_certain], expected[is_certain])"]
    name, magnitude = expected.dtype.name, typical_magnitude(expected)
    relative, absolute = TOLERANCES[name], float(tolerance(np.zeros(()), magnitude, name))
    if slack is None or not (slack > tolerance(expected, magnitude, name)).any():
        return [*lines, f"np.testing.assert_allclose({output}, expected, rtol={relative}, atol={absolute:.2g})"]
    lines.append(f"slack = {array_literal(np.fmax(slack, absolute).astype(np.float32))}  # what rounding may add")
    return [*lines, f"assert np.isclose({output}, expected, {relative}, slack, equal_nan=True).all(), {output}"]


def _indented(lines: Sequence[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]
