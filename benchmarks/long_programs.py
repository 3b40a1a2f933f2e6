"""Families of programs that can be written at any length. Between them, they give every pass something to change."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable
from typing import NamedTuple

from compiler.job.options import Options


class Family(NamedTuple):
    write: Callable[[int], str]
    usual: int
    options: Callable[[int], Options] = lambda count: Options()
    is_tuned: bool = False  # each of its kernels has a tuning record


def _lines(parts: Iterable[str], depth: int = 1) -> str:
    return textwrap.indent("".join(textwrap.dedent(part).strip("\n").rstrip() + "\n" for part in parts), "    " * depth)


def _loop_function(shapes: dict[str, str], parts: Iterable[str], name: str = "main") -> str:
    params = ", ".join(f'{each}: T.Buffer(({shape},), "float32")' for each, shape in shapes.items())
    return f"@T.prim_func\ndef {name}({params}):\n{_lines(parts)}"


def _graph_function(name: str, shapes: dict[str, str], parts: Iterable[str], result: str) -> str:
    params = ", ".join(f'{each}: R.Tensor(({shape},), "float32")' for each, shape in shapes.items())
    return f"@R.function\ndef {name}({params}):\n{_lines([*parts, f'return {result}'])}"


def _module(functions: Iterable[str]) -> str:
    return f"@I.ir_module\nclass Module:\n{_lines(functions)}"


def _tuple(stem: str, count: int) -> str:
    return f"({''.join(f'{stem}{n}, ' for n in range(count))})"


def _block(name: str, sizes: str, store: str) -> str:
    return f"""
        for i, j in T.grid({sizes}):
            with T.block("{name}"):
                vi, vj = T.axis.remap("SS", [i, j])
                {store}
    """


def loops(count: int) -> str:
    """Small loops with no blocks, each with a parameter of its own."""
    shapes = {"A": "64"} | {f"B{n}": "64" for n in range(count)}
    return _loop_function(shapes, (f"for i in range(64):\n    B{n}[i] = A[i] + {n}.0" for n in range(count)))


def blocks(count: int) -> str:
    """Small nests of a symbolic size, which all update one buffer."""
    start = ["n = T.int64()", 'A = T.match_buffer(a, (n, 8), "float32")', "rows = n - 1"]
    nests = (_block(f"step{n}", "rows, 8", f"A[vi, vj] = A[vi, vj] * {n}.0") for n in range(count))
    return f"@T.prim_func\ndef main(a: T.handle):\n{_lines([*start, *nests])}"


def chain(count: int) -> str:
    """Each nest hands a temporary to the next. Two in three are inlined, and the third is read twice."""
    names = ["A", *(f"t{n}" for n in range(1, count)), "B"]
    formulas = ["{0}[vi, vj] + 1.0", "T.exp({0}[vi, vj])", "{0}[vi, vj] * {0}[vj, vi]"]
    allocations = (f"{name} = T.alloc_buffer((8, 8))" for name in names[1:-1])
    nests = (
        _block(f"step{n}", "8, 8", f"{names[n + 1]}[vi, vj] = {formulas[n % 3].format(names[n])}") for n in range(count)
    )
    return _loop_function({"A": "8, 8", "B": "8, 8"}, [*allocations, *nests])


def products(count: int) -> str:
    """A chain of matrix products with epilogues, large enough for the rules."""
    names = ["A", *(f"t{n}" for n in range(1, count)), "B"]
    parts = [f"{name} = T.alloc_buffer((64, 64))" for name in (*names[1:-1], *(f"p{n}" for n in range(count)))]
    for n in range(count):
        product = f"""
            for i, j, k in T.grid(64, 64, 64):
                with T.block("product{n}"):
                    vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                    with T.init():
                        p{n}[vi, vj] = 0.0
                    p{n}[vi, vj] = p{n}[vi, vj] + {names[n]}[vi, vk] * W[vk, vj]
        """
        parts += [product, _block(f"tanh{n}", "64, 64", f"{names[n + 1]}[vi, vj] = T.tanh(p{n}[vi, vj])")]
    return _loop_function(dict.fromkeys("AWB", "64, 64"), parts)


def loose(count: int) -> str:
    """Statements outside any loop, which share one kernel."""
    parts = (f"x{n} = T.Cast('int32', A[{n}]) // 3\nB[{n}] = A[x{n} % 4] + A[x{n} % 4 + 1]" for n in range(count))
    return _loop_function(dict.fromkeys("AB", str(count)), parts)


def long_body(count: int) -> str:
    """One parallel loop with many statements, and with temporaries that become each work-item's own."""
    allocations = (f"t{n} = T.alloc_buffer((1,))" for n in range(count))
    parts = (f"t{n}[0] = A[i, {n}] * 2.0\nB[i, {n}] = t{n}[0] + t{n}[0]" for n in range(count))
    return _loop_function(dict.fromkeys("AB", f"64, {count}"), [*allocations, f"for i in range(64):\n{_lines(parts)}"])


def inner_loops(count: int) -> str:
    """One parallel nest around many short loops, which all update one buffer under one guard."""
    parts = (f"if i < 7:\n    for k in range(8):\n        A[i, j, k] = A[i, j, k] * {n}.0" for n in range(count))
    return _loop_function({"A": "8, 8, 8"}, [f"for i, j in T.grid(8, 8):\n{_lines(parts)}"])


_HAND_BOUND = """
    for y in T.thread_binding(2, thread="threadIdx.y"):
        for x in T.thread_binding(32, thread="threadIdx.x"):
            lanes# = T.alloc_buffer((32,), scope="warp")
            lanes#[x] = A[y, x]
            T.tvm_storage_sync("warp")
            B[y, x] = lanes#[31 - x]
    for x in T.thread_binding(32, thread="threadIdx.x"):
        large# = T.alloc_buffer((2000,))
        for k in range(2000):
            large#[k] = A[x, k % 32]
        for v in T.thread_binding(2, thread="vthread.x"):
            B[v, x] = large#[1999 - x - v]
        for k in T.double_buffered(4):
            tile# = T.alloc_buffer((32,), scope="shared")
            tile#[x] = A[k, x]
            B[k + 2, x] = tile#[31 - x]
    for i in T.thread_binding(32, thread="blockIdx.x"):
        for k in T.thread_binding(32, thread="threadIdx.x"):
            with T.block("sum#"):
                vi, vk = T.axis.remap("SR", [i, k])
                row = T.match_buffer(A[vi, 0:32], (32,))
                with T.init():
                    B[0, vi] = 0.0
                B[0, vi] = B[0, vi] + row[vk]
    for x in T.thread_binding(32, thread="threadIdx.x"):
        first# = T.alloc_buffer((4,), scope="local")
        for k in T.unroll(4):
            first#[k] = A[x, k]
        B[x, 0] = first#[x % 4]
        second# = T.alloc_buffer((4,), scope="local")
        for k in T.vectorized(4):
            second#[k] = A[x, k + 4]
        B[x, 1] = second#[x % 4]
        for k in range(4):
            with T.block("serial#"):
                vx, vk = T.axis.remap("SR", [x, k])
                with T.init():
                    B[vx, 2] = 0.0
                B[vx, 2] = B[vx, 2] + A[vx, vk]
"""


def threads(count: int) -> str:
    """Kernels that are bound by hand, with every kind of memory and of loop."""
    return _loop_function(dict.fromkeys("AB", "32, 32"), (_HAND_BOUND.replace("#", str(n)) for n in range(count)))


def barriers(count: int) -> str:
    """One kernel, which passes values through more shared tiles than fit at once."""
    tile = """
        tile{0} = T.alloc_buffer((512,), scope="shared")
        tile{0}[x * 64] = A[x] + {0}.0
        A[x] = tile{0}[448 - x * 64]
    """
    return _loop_function({"A": "8"}, ['x = T.launch_thread("threadIdx.x", 8)', *map(tile.format, range(count))])


def layers(count: int) -> str:
    """A graph with work for each graph pass. Each layer adds a row, so it needs functions of its own."""
    layer = """
        ones{0} = R.ones(R.shape([4]), "float32")
        product{0} = R.matmul(x{0}, w)
        again{0} = R.matmul(x{0}, w)
        unused{0} = R.exp(again{0})
        normal{0} = R.nn.batch_norm(product{0}, ones{0}, ones{0}, ones{0}, ones{0}, axis=1, training=False)
        sum{0} = R.add(normal{0}[0], again{0})
        x{1} = R.concat((sum{0}, row), axis=0)
    """
    parts = (layer.format(n, n + 1) for n in range(count))
    return _module([_graph_function("main", {"x0": "100, 4", "w": "4, 4", "row": "1, 4"}, parts, f"x{count}")])


def convolutions(count: int) -> str:
    """A chain of convolutions with skip connections."""
    layer = """
        filtered{0} = R.nn.conv2d(x{0}, w, padding=[1, 1])
        x{1} = R.nn.relu(R.add(filtered{0}, x{0}))
    """
    parts = (layer.format(n, n + 1) for n in range(count))
    return _module([_graph_function("main", {"x0": "1, 16, 4, 4", "w": "16, 16, 3, 3"}, parts, f"x{count}")])


def branches(count: int) -> str:
    """Conditions on a symbolic size."""
    branch = """
        if R.prim_value(n % {1} == 0):
            x{1} = R.add(x{0}, x{0})
        else:
            x{1} = R.exp(x{0})
    """
    parts = ["n = T.int64()", *(branch.format(n, n + 1) for n in range(count))]
    return _module([_graph_function("main", {"x0": '"n"'}, parts, f"x{count}")])


def operators(count: int) -> str:
    """A chain of elementwise operators, which fuse."""
    parts = (f"x{n + 1} = R.add(x{n}, x0)" if n % 2 else f"x{n + 1} = R.tanh(x{n})" for n in range(count))
    return _module([_graph_function("main", {"x0": "8, 8"}, parts, f"x{count}")])


def functions(count: int) -> str:
    """A graph that calls many others. Each has a product by a constant, which is packed, and an epilogue of its own."""
    called = [f'I.constant("w{n}", shape=(256, 256), dtype="float32")' for n in range(count)]
    for n in range(count):
        parts = [f'y = R.matmul(x, Module.constants["w{n}"])']
        called.append(_graph_function(f"layer{n}", {"x": "48, 256"}, parts, f"R.nn.leakyrelu(y, alpha={n}.5)"))
    calls = ["cls = Module", *(f"y{n} = cls.layer{n}(x)" for n in range(count))]
    return _module([*called, _graph_function("main", {"x": "48, 256"}, calls, _tuple("y", count))])


def kernels(count: int) -> str:
    """A graph that calls many loop functions, which a schedule or a tuning record can name."""
    called, calls = [], ["cls = Module"]
    for n in range(count):
        nest = _block("scale", "128, 128", f"B[vi, vj] = A[vi, vj] * {n}.0")
        called.append(_loop_function(dict.fromkeys("AB", "128, 128"), [nest], f"scale{n}"))
        calls.append(f'y{n} = R.call_tir(cls.scale{n}, (x,), out_sinfo=R.Tensor((128, 128), "float32"))')
    return _module([*called, _graph_function("main", {"x": "128, 128"}, calls, _tuple("y", count))])


def _with_schedule(count: int) -> Options:
    steps = """
        sch.work_on("scale{}")
        i, j = sch.get_loops(sch.get_block("scale"))
        sch.bind(i, "blockIdx.x")
        sch.bind(sch.split(j, factors=[None, 4])[0], "threadIdx.x")
    """
    return Options(schedule=_lines(map(steps.format, range(count)), depth=0))


def offloaded(count: int) -> str:
    """Products that a library takes, with an operator on the host between each two."""
    layer = """
        product{0} = R.matmul(x{0}, w)
        there{0} = R.to_vdevice(product{0}, "llvm")
        tanh{0} = R.tanh(there{0})
        x{1} = R.to_vdevice(tanh{0}, "opencl")
    """
    devices = 'I.module_global_infos({"vdevice": [I.vdevice("opencl"), I.vdevice("llvm")]})'
    parts = (layer.format(n, n + 1) for n in range(count))
    return _module([devices, _graph_function("main", dict.fromkeys(("x0", "w"), "64, 64"), parts, f"x{count}")])


def _for_gpu(count: int) -> Options:
    return Options(profile="generic-gpu")


FAMILIES = {
    "loops": Family(loops, 50),
    "blocks": Family(blocks, 50),
    "chain": Family(chain, 50),
    "products": Family(products, 10),
    "gpu-products": Family(products, 5, _for_gpu),
    "loose": Family(loose, 50),
    "long-body": Family(long_body, 30),
    "inner-loops": Family(inner_loops, 30),
    "threads": Family(threads, 10),
    "host-threads": Family(threads, 10, lambda count: Options(target="llvm")),
    "barriers": Family(barriers, 30, _for_gpu),
    "layers": Family(layers, 20),
    "convolutions": Family(convolutions, 30),
    "branches": Family(branches, 20),
    "operators": Family(operators, 50),
    "functions": Family(functions, 10),
    "offloaded": Family(offloaded, 30, lambda count: Options(offload="clblast")),
    "scheduled": Family(kernels, 10, _with_schedule),
    "tuned": Family(kernels, 20, is_tuned=True),
}
