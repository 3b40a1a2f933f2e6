"""The host code generator, judged by running what it generates."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from compiler.codegen.llvm.generate import generate_host
from compiler.codegen.llvm.hosts import resolve_host
from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.ir import build
from compiler.ir import expr as ir
from compiler.ir.dtype import BOOL, FLOAT16, FLOAT32, INT32, INT64, UINT8
from compiler.ir.module import LoopFunction
from compiler.ir.stmt import Allocate, Assert, CallFunction, If, Let, View, While
from compiler.runtime.host import this_host
from compiler.targets.llvm_machine import optimize, target_machine
from tests.support.host_programs import (
    HERE,
    buffer,
    expr,
    failure,
    launch,
    line,
    load,
    loop,
    outputs,
    packed,
    store,
    var,
)

FAR_AWAY = 1 << 44  # an index whose load would crash the process


def ramp(base, stride, lanes=4):
    return build.ramp(expr(base), stride, lanes)


def test_while_and_if_count_collatz_steps():
    state = buffer("state", [2], "int64")
    value = var("value", "int64")
    halve, triple = store(state, 0, build.floordiv(value, 2)), store(state, 0, build.add(build.mul(value, 3), 1))
    step = (
        Let(value, load(state, 0), origin=HERE),
        If(build.equal(build.floormod(value, 2), 0), (halve,), (triple,), origin=HERE),
        store(state, 1, build.add(load(state, 1), 1)),
    )
    module = packed([state], [While(build.less(1, load(state, 0)), step, origin=HERE)])
    assert outputs(module, {"state": np.array([27, 0])})["state"].tolist() == [1, 111]


def test_a_loop_evaluates_its_bound_once_and_may_be_empty():
    counts = buffer("counts", [2], "int32")
    grow = loop(load(counts, 0), lambda i: [store(counts, 0, build.add(load(counts, 0), 1))])
    never = loop(load(counts, 1), lambda i: [store(counts, 1, 99)])
    assert outputs(packed([counts], [grow, never]), {"counts": np.int32([3, -2])})["counts"].tolist() == [6, -2]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (np.zeros((2, 3)), "a float32 matrix"),
        (np.zeros(6, "f4"), "a float32 matrix"),
        (np.zeros((2, 4), "f4"), "3 wide"),
    ],
)
def test_the_entry_checks_its_arguments(given, complaint):
    size = ir.ArgumentSize(0, 1, dtype=INT64, origin=HERE)
    checks = [
        Assert(build.equal(ir.ArgumentCount(dtype=INT32, origin=HERE), 1), "one argument", origin=line(2)),
        Assert(
            ir.ArgumentIs(0, FLOAT32, 2, dtype=BOOL, origin=HERE), 'A must be a float32 matrix "é\\"', origin=line(3)
        ),
        Assert(build.equal(size, 3), "A must be 3 wide\n", origin=line(3)),
    ]
    module = packed([buffer("A", [2, 3])], [], checks=checks)
    assert outputs(module, {"A": np.ones((2, 3), "f4")})["A"].shape == (2, 3)
    diagnostic = failure(module, {"A": given})
    assert (diagnostic.code, diagnostic.line) == ("assertion-failed", 3)
    assert complaint in diagnostic.message


@pytest.mark.parametrize(
    "name", ["exp", "expf", "memset", "llvm.sqrt.f32", "größe", "1", "runtime", "failed", "x" * 2000]
)
def test_any_name_is_safe_for_functions_and_values(name):
    inner, outer, scale = buffer(name, [2]), buffer("A", [2]), var(name, "float32")
    body = (store(inner, 0, build.mul(build.call("exp", load(inner, 1)), scale)),)
    helper = LoopFunction(name, (inner, scale), body, origin=HERE)
    call = CallFunction(name, (expr(outer), build.const(2, FLOAT32, HERE)), origin=HERE)
    as_helper = packed([outer], [call], helpers=[helper])
    as_entry = packed([inner], [Let(scale, build.const(2, FLOAT32, HERE), origin=HERE), *body], name=name)
    for module, key in ((as_helper, "A"), (as_entry, name)):
        assert outputs(module, {key: np.float32([0, 1])})[key][0] == pytest.approx(2 * np.e)


def test_a_failure_in_a_callee_stops_the_caller():
    limit, data = var("limit"), buffer("data", [1], "int32")
    helper = LoopFunction("check", (limit,), (Assert(build.less(limit, 5), "small", origin=line(9)),), origin=HERE)
    body = [CallFunction("check", (load(data, 0),), origin=HERE), store(data, FAR_AWAY, 1)]
    assert failure(packed([data], body, helpers=[helper]), {"data": np.int32([5])}).line == 9


def test_buffers_on_the_stack_and_from_the_runtime():
    size, result = var("size"), buffer("result", [1], "int64")
    scratch = [buffer("small", [4], "int64"), buffer("large", [10_000], "int64"), buffer("sized", [size, 2], "int64")]
    flat = buffer("flat", [4], "int64")

    def round_trip(i):
        yield from (Allocate(each, origin=HERE) for each in scratch)
        yield View(flat, scratch[2], origin=HERE)
        yield from (store(each, 3, i) for each in (*scratch[:2], flat))
        yield from (store(result, 0, build.add(load(result, 0), load(each, 3))) for each in (*scratch[:2], flat))

    module = packed([result, size], [loop(20_000, round_trip)])  # 1.6 GB in all, so each round must free its own
    assert outputs(module, {"result": np.array([0]), "size": np.int32(2)})["result"] == 3 * sum(range(20_000))
    text = generate_host(module, this_host()).llvm.text
    assert re.findall(r"%(\w+) = alloca", text) == ["small"]


def test_vector_loads_and_stores_of_every_pattern():
    source, order, result = buffer("source", [16]), buffer("order", [4], "int32"), buffer("result", [24])
    body = [
        store(result, ramp(1, 1), load(source, ramp(3, 1))),
        store(result, ramp(5, 1), load(source, ramp(9, -3))),
        store(result, ramp(9, 1), load(source, load(order, ramp(0, 1)))),
        store(result, ramp(13, 2), build.broadcast(load(source, 7), 4)),
        store(result, 23, ir.Lane(load(source, ramp(4, 2)), 3, dtype=FLOAT32, origin=HERE)),
    ]
    values = {"source": np.arange(16, dtype="f4"), "order": np.int32([5, 5, 0, 15]), "result": np.zeros(24, "f4")}
    assert outputs(packed([source, order, result], body), values)["result"].tolist() == [
        *(0, 3, 4, 5, 6, 9, 6, 3, 0, 5, 5, 0, 15),
        *(7, 0, 7, 0, 7, 0, 7, 0, 0, 0, 10),
    ]


def test_a_narrow_ramp_wraps():
    source, result = buffer("source", [256]), buffer("result", [4])
    body = [store(result, ramp(0, 1), load(source, build.ramp(build.const(254, UINT8, HERE), 1, 4)))]
    values = {"source": np.arange(256, dtype="f4"), "result": np.zeros(4, "f4")}
    assert outputs(packed([source, result], body), values)["result"].tolist() == [254, 255, 0, 1]


@pytest.mark.parametrize("lanes", [1, 4])
def test_guards_keep_loads_from_happening(lanes):
    indices, source = buffer("indices", [4], "int64"), buffer("source", [2])
    chosen, both, either = buffer("chosen", [4]), buffer("both", [4], "bool"), buffer("either", [4], "bool")

    def guarded(i):
        here, index = ramp(build.mul(i, lanes), 1, lanes), var("index", f"int64x{lanes}")
        inside, element = build.less(index, 2), load(source, index)
        yield Let(index, load(indices, here), origin=HERE)
        yield store(chosen, here, build.select(inside, build.add(element, 1.0), -1.0, guards=True))
        yield store(both, here, build.binary(ir.And, inside, build.less(element, 15.0)))
        yield store(either, here, build.binary(ir.Or, build.logical_not(inside), build.less(element, 15.0)))

    values = {"indices": np.array([1, FAR_AWAY, 0, FAR_AWAY]), "source": np.float32([10, 20])}
    values |= {"chosen": np.zeros(4, "f4"), "both": np.zeros(4, bool), "either": np.zeros(4, bool)}
    found = outputs(packed([indices, source, chosen, both, either], [loop(4 // lanes, guarded)]), values)
    assert found["chosen"].tolist() == [21, -1, 11, -1]
    assert found["both"].view(np.uint8).tolist() == [0, 0, 1, 0]
    assert found["either"].view(np.uint8).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_division_never_traps(dtype, lanes):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, 0, 1, 2, 7, *([-1, -7] if limits.min else [128, 254])], dtype)
    left, right = (each.ravel() for each in np.meshgrid(edges, edges))
    with np.errstate(all="ignore"):
        remainder = np.fmod(left, right)
        expected = {ir.Div: (left - remainder) // right, ir.Mod: remainder}
        expected |= {ir.FloorDiv: left // right, ir.FloorMod: left % right}
    a, b = buffer("a", [64], dtype), buffer("b", [64], dtype)
    results = {operator: buffer(operator.__name__, [64], dtype) for operator in expected}

    def divide(i):
        here = ramp(build.mul(i, lanes), 1, lanes)
        return [store(to, here, build.binary(op, load(a, here), load(b, here))) for op, to in results.items()]

    values = {"a": left, "b": right} | {each.name: np.zeros(64, dtype) for each in results.values()}
    found = outputs(packed([a, b, *results.values()], [loop(64 // lanes, divide)]), values)
    for operator, wanted in expected.items():
        np.testing.assert_array_equal(found[operator.__name__], wanted, err_msg=operator.__name__)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_constants_keep_every_bit(dtype):
    limits = np.finfo(dtype)
    wanted = np.array([0.1, -0.0, 1e-5, limits.min, limits.tiny, limits.smallest_subnormal, -np.inf, np.nan], dtype)
    result = buffer("result", [wanted.size], dtype)
    body = [store(result, i, build.const(float(each), result.dtype, HERE)) for i, each in enumerate(wanted)]
    assert outputs(packed([result], body), {"result": np.ones_like(wanted)})["result"].tobytes() == wanted.tobytes()


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_halves_convert_exactly_without_processor_support(wide):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)]).astype(wide)
    ties = np.concatenate([(finite[1:] + finite[:-1]) / 2, np.array([65520, -65520, 1e30, np.inf, np.nan], wide)])
    awkward = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    values = {"halves": halves, "widened": np.zeros(halves.size, wide)}
    values |= {"awkward": awkward, "narrowed": np.zeros(awkward.size, "f2")}
    buffers = {name: buffer(name, array.shape, array.dtype.name) for name, array in values.items()}
    body = [
        loop(halves.size, lambda i: [store(buffers["widened"], i, load(buffers["halves"], i))]),
        loop(awkward.size, lambda i: [store(buffers["narrowed"], i, load(buffers["awkward"], i))]),
    ]
    module, baseline = packed(buffers.values(), body), this_host().replace(cpu="", features="")
    if baseline.triple.startswith("x86_64"):
        assert "__extendhfsf2" in generate_host(module, baseline).assembly.text
    found = outputs(module, values, host=baseline)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found["widened"], halves.astype(wide))
        np.testing.assert_array_equal(found["narrowed"], awkward.astype(np.float16))
    assert (np.signbit(found["narrowed"]) == np.signbit(awkward)).all()


def scale_and_root():
    a, b = buffer("A", [1000]), buffer("B", [1000], "float16")
    body = loop(
        1000, lambda i: [store(a, i, build.call("sqrt", load(a, i)), at=5), store(b, i, load(a, i), at=6)], at=4
    )
    return packed([a, b], [body])


def test_only_long_functions_without_loops_are_left_unoptimized():
    data = buffer("data", [1], "float16")
    many = [store(data, 0, build.add(load(data, 0), 1), at=7) for _ in range(200)]
    for body, skipped in ((many, True), (many[:5], False), ([loop(1, lambda i: many)], False)):
        code = generate_host(packed([data], body), this_host())
        assert ("optnone" in code.llvm.text) == skipped
        assert [7] in code.assembly.origins
    assert outputs(packed([data], many), {"data": np.float16([1900])})["data"] == 2048  # where adding 1 stops telling


def test_lines_lead_back_to_the_source():
    code = generate_host(scale_and_root(), this_host())
    for listing in (code.llvm, code.assembly):
        pairs = list(zip(listing.text.splitlines(), listing.origins, strict=True))
        assert {tuple(origin) for text, origin in pairs if re.match(r"\s+\S*sqrt", text)} == {(5,)}
        assert {4, 5, 6} <= {place for _, origin in pairs for place in origin}
        assert not re.search(r"!dbg|\.loc\b|debug_|\.cfi|\bnsw\b|\bfast\b", listing.text)


def test_the_assembly_shown_is_that_of_the_code_that_runs():
    def instructions(text):
        return re.findall(r"^\s+([a-z]\w*)", text, re.MULTILINE)

    host = this_host()
    code, machine = generate_host(scale_and_root(), host), target_machine(host.triple, host.cpu, host.features)
    assert instructions(code.assembly.text) == instructions(machine.emit_assembly(optimize(code.llvm.text, machine)))


@pytest.mark.parametrize(
    ("target", "root"),
    [
        ("llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76 -num-cores=4", "fsqrt"),
        ("llvm -mtriple=arm64-apple-darwin", "fsqrt"),
        ("llvm -mtriple=riscv64-linux-gnu", "fsqrt.s"),
        ("llvm -mtriple=x86_64-pc-windows-msvc -mattr=+avx2,+fma", "vsqrt"),
        ("llvm -mtriple=wasm32-unknown-unknown", "f32.sqrt"),
    ],
)
def test_assembly_for_other_processors(target, root):
    assembly = generate_host(scale_and_root(), resolve_host(target, this_host())).assembly
    pairs = zip(assembly.text.splitlines(), assembly.origins, strict=True)
    assert {tuple(origin) for text, origin in pairs if root in text} == {(5,)}
    assert "debug" not in assembly.text.lower()


@pytest.mark.parametrize("target", ["llvm", " llvm  -keys=cpu ", "llvm -mcpu=native"])
def test_plain_llvm_is_the_machine_itself(target):
    assert resolve_host(target, this_host()) == this_host()


@pytest.mark.parametrize(
    ("target", "code", "named"),
    [
        ("llvm -mtriple=z80-none", "unknown-target", "z80-none"),
        ("llvm -mcpu=pentium9", "unknown-target", "'pentium9' is not a recognized processor"),
        ("llvm -mattr=+warp", "unknown-target", "'+warp' is not a recognized feature"),
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=i386", "unknown-target", "64-bit"),
        ("llvm -mtriple=avr", "unknown-target", "avr"),
        ("llvm -mcpu=help", "unknown-target", "-mcpu"),
        ("llvm -mtriple", "unknown-target", "-mtriple"),
        ("llvm -fast-math", "unknown-target", "-fast-math"),
        ("", "unknown-target", "not an LLVM target"),
        ("llvm -mtriple=nvptx64-nvidia-cuda", "host-target-is-device", "GPU"),
    ],
)
def test_bad_targets_are_refused(target, code, named):
    with pytest.raises(DiagnosticError) as refusal:
        resolve_host(target, this_host())
    assert refusal.value.diagnostic.code == code
    assert named in refusal.value.diagnostic.message


def test_host_code_never_touches_a_device_handle():
    data, parameter = buffer("data", [1]), buffer("parameter", [1])
    helper = LoopFunction("helper", (parameter,), (store(parameter, 0, 1),), origin=HERE)
    for statement in (store(data, 0, 1, at=7), CallFunction("helper", (expr(data),), origin=line(7))):
        with pytest.raises(DiagnosticError) as refusal:
            generate_host(packed([data], [statement], helpers=[helper], device=Side.DEVICE), this_host())
        assert (refusal.value.diagnostic.code, refusal.value.diagnostic.line) == ("host-reads-device-memory", 7)


C_RUNTIME = r"""
#include <stdio.h>
#include <string.h>
static void *allocate(lowerlab_runtime *self, int32_t memory, int64_t bytes, int32_t line) {
  printf("allocate %d %d %d\n", memory == LOWERLAB_DEVICE, (int)bytes, line);
  return (void *)22;
}
static void release(lowerlab_runtime *self, int32_t memory, void *buffer) {
  printf("free %d\n", (int)(intptr_t)buffer);
}
static int32_t launch(lowerlab_runtime *self, void *context, int32_t site, const char *kernel, const char *layout,
                      const uint64_t *slots, int64_t gx, int64_t gy, int64_t gz, int64_t ix, int64_t iy, int64_t iz) {
  float scale;
  memcpy(&scale, &slots[2], sizeof scale);
  printf("launch %d %d %s %s %d %d %g", (int)(intptr_t)context, site, kernel, layout,
         (int)slots[0], (int)slots[1], scale);
  printf(" %d %d %d %d %d %d\n", (int)gx, (int)gy, (int)gz, (int)ix, (int)iy, (int)iz);
  return 0;
}
static void fail(lowerlab_runtime *self, const char *message, int32_t line) { printf("fail %s %d\n", message, line); }
int main(void) {
  lowerlab_runtime runtime = {allocate, release, launch, fail};
  int64_t shape[] = {5};
  float scale = 1.5f;
  lowerlab_argument arguments[] = {{(void *)11, shape, 1, LOWERLAB_FLOAT16}, {&scale, 0, -1, LOWERLAB_FLOAT32}};
  printf("status %d\n", main_packed(&runtime, arguments, 2, (void *)33));
  arguments[0].dtype = LOWERLAB_BOOL;
  printf("status %d\n", main_packed(&runtime, arguments, 2, (void *)33));
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_can_implement_the_documented_abi(tmp_path):
    size, scale = var("size", "int64"), var("scale", "float32")
    data, scratch = buffer("data", [size], "float16"), buffer("scratch", [size])
    checks = [
        Assert(ir.ArgumentIs(0, FLOAT16, 1, dtype=BOOL, origin=HERE), "halves", origin=line(2)),
        Assert(ir.ArgumentIs(1, FLOAT32, None, dtype=BOOL, origin=HERE), "scalar", origin=line(2)),
        Let(size, ir.ArgumentSize(0, 0, dtype=INT64, origin=HERE), origin=HERE),
    ]
    body = [Allocate(scratch, origin=line(3)), launch("kernel", [data, scratch, scale], [size, 2], [8, 4])]
    host = this_host()
    code = generate_host(packed([data, scale], body, checks=checks, device=Side.DEVICE), host)
    machine = target_machine(host.triple, host.cpu, host.features)
    (tmp_path / "host.o").write_bytes(machine.emit_object(optimize(code.llvm.text, machine)))
    manual = (Path(__file__).parents[3] / "docs/internals/host-abi.md").read_text()
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1] + C_RUNTIME)
    subprocess.run(["cc", "main.c", "host.o", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True).splitlines() == [
        "allocate 1 20 3",
        "launch 33 0 kernel bb4 11 22 1.5 5 2 1 8 4 1",
        "free 22",
        "status 0",
        "fail halves 2",
        "status 1",
    ]
