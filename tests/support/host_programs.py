"""Final modules built node by node, to test the host code generator and the runtime without the passes."""

import numpy as np

from compiler.codegen.llvm.generate import generate_host
from compiler.common.side import Side
from compiler.execute import execute
from compiler.ir import build
from compiler.ir.dtype import INT32, find_dtype
from compiler.ir.expr import Buffer, Expr, Var
from compiler.ir.module import CallingConvention, LoopFunction, Module
from compiler.ir.origin import Origin, Span
from compiler.ir.signature import parameters
from compiler.ir.stmt import For, LaunchKernel, UnpackBuffer, UnpackScalar
from compiler.results.bundle import Argument, BuiltProgram, Bundle
from compiler.results.report import Report
from compiler.runtime.host import this_host


def line(number):
    return Origin((Span(number, 1, number, 2),))


HERE = line(1)


def expr(value):
    if isinstance(value, Buffer):
        return build.pointer(value, HERE)
    return value if isinstance(value, Expr) else build.index(value, HERE)


def buffer(name, shape, dtype="float32", scope="global"):
    return Buffer(name, tuple(map(expr, shape)), find_dtype(dtype), scope, origin=HERE)


def var(name, dtype="int32"):
    return Var(name, dtype=find_dtype(dtype), origin=HERE)


def load(source, index):
    return build.load(source, [expr(index)], HERE)


def store(target, index, value, at=1):
    return build.store(target, [expr(index)], expr(value), line(at))


def loop(stop, body, at=1):
    """`body` maps the loop's variable to its statements."""
    counter = var("i")
    return For(counter, expr(0), build.cast(expr(stop), INT32), tuple(body(counter)), origin=line(at))


def launch(kernel, arguments, groups, group_size, at=1):
    return LaunchKernel(kernel, *(tuple(map(expr, each)) for each in (arguments, groups, group_size)), origin=line(at))


def packed(params, body, *, checks=(), helpers=(), name="main", device=None):
    unpack = [
        (UnpackBuffer if isinstance(param, Buffer) else UnpackScalar)(param, index, origin=HERE)
        for index, param in enumerate(params)
    ]
    convention = CallingConvention.PACKED
    entry = LoopFunction(name, (), (*checks, *unpack, *body), convention=convention, device=device, origin=HERE)
    entry = entry.replace(context=device)
    return Module({function.name: function for function in (entry, *helpers)}, name)


def bundle_of(module, values, *, opencl="", host=None, expected=None, **changes):
    """Every buffer counts as an output."""
    host = host or this_host()
    code = generate_host(module, host)
    entry = module.loop_function(module.entry)
    program = BuiltProgram(
        entry=code.entry,
        llvm=code.llvm.text,
        opencl=opencl,
        opencl_origins=[[100 + number] for number, _ in enumerate(opencl.splitlines(), 1)],
        host=host,
        memory=entry.device or Side.HOST,
        device=None,
        arguments=[
            Argument(name=each.name, scalar=True)
            if isinstance(each, Var)
            else Argument(name=each.name, output=each.name)
            for each in parameters(entry)
        ],
        launch_sites=code.launch_sites,
        repeat=2,
    )
    return Bundle(
        program.replace(**changes), {name: np.asarray(each) for name, each in values.items()}, expected or {}, {}
    )


def run(module, values, **settings):
    return execute(bundle_of(module, values, **settings), Report())


def outputs(module, values, **settings):
    execution = run(module, values, **settings)
    assert execution.report.status == "ok", execution.report.diagnostics
    return execution.outputs


def failure(module, values, **settings):
    report = run(module, values, **settings).report
    assert report.status == "failed"
    assert report.diagnostics[0].fix
    return report.diagnostics[0]
