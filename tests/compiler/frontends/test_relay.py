"""Relay as people paste it: fragments, logs, missing constants, devices, and mistakes."""

import base64
import json
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

from compiler.frontends.program import read_program
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir import graph as g
from compiler.ir.printer.module import print_module
from compiler.job.submission import Submission
from tests.support.programs import checked_outputs, compiled, refusal, run, stage_text

T = "Tensor[(2, 3), float32]"
X = np.arange(6, dtype="float32").reshape(2, 3) - 2
CPU, OPENCL = "VirtualDevice(device_type=1)", "VirtualDevice(device_type=4)"
PLAIN = f"def @main(%x: {T}) {{\n  %0 = exp(%x);\n  add(%0, %x)\n}}\n"


def read(text):
    return read_program(Submission(text.encode()))


def devices(text):
    """Where each operator runs, and how many copies there are, once devices are planned."""
    module = parse_module(stage_text(compiled(text), "PlanDevices"))
    bindings = module.functions["main"].bindings
    calls = [each for each in bindings if not isinstance(each.value, g.Place)]
    names = [getattr(each.value, "operator", None) or each.value.function for each in calls]
    placed = {name: each.var.type.device or "opencl" for name, each in zip(names, calls, strict=True)}
    return placed, len(bindings) - len(calls)


PASTES = {
    "prose": f'It fails on this:\n\n```\n#[version = "0.0.5"]\n{PLAIN}```\nAny idea (it\'s urgent)?',
    "python": f'import tvm\nmod = tvm.relay.fromtext("""\n{PLAIN}""")\nprint(mod)\n',
    "log": "".join(f"[12:00:{second}] pass.cc:7: {line}\n" for second, line in enumerate(PLAIN.splitlines(), 9)),
    "first line of a log": f"INFO:root:after InferType: {PLAIN}done\n",
    "quotation": "".join(f"> {line}\n" for line in PLAIN.splitlines()),
    "prelude": "type List[A] {\n  Cons(A, List[A]),\n  Nil,\n}\ndef @hd[A](%xs: List[A]) { match? (%xs) {} }\n" + PLAIN,
    "no main": PLAIN.replace("@main", "@tvmgen_default_0").replace("\n}", "\n}\n// def @other() {"),
    "fn": PLAIN.replace("def @main", "fn ") + " /* ty=fn (float32) -> float32 */\nTraceback (most recent call last):",
    "fn cut out of a function": PLAIN.replace("def @main", "%7 = fn ").replace("\n}", "\n};"),
    "free variables": f"v0.0.4\nfree_var %x: {T};\n%0 = exp(%x);\nadd(%0, %x)\n\nWhy?",
    "free variables with no semicolon": f"free_var %x: {T}\n%0 = exp(%x);\nadd(%0, %x)",
    "type in a comment": PLAIN.replace(f": {T}", f" /* ty={T} span=from_string:3:4 */"),
}


@pytest.mark.parametrize("name", PASTES)
def test_a_paste_is_read_as_the_function_in_it(name):
    module = read(PASTES[name])
    assert print_module(module).replace(module.entry, "main") == print_module(read(PLAIN))
    origin = module.functions[module.entry].bindings[0].origin.spans[0]
    assert PASTES[name].splitlines()[origin.line - 1][origin.column - 1 : origin.end_column - 1] == "exp(%x)"


def test_tvmscript_does_not_load_the_parser():
    check = "import sys, compiler.compile; assert 'lark' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_call_lowered_calls_its_function_with_the_tuple():
    text = f"""
    def @fused_subtract(%p0: {T}, %p1: {T}, Primitive=1, hash="e9") {{ subtract(%p0, %p1) }}
    def @main(%x: {T}, executor=meta[Executor][0]) {{
      %0 = (%x, exp(%x));
      %1 = call_lowered(@fused_subtract, %0, metadata={{"relay_attrs"={{__dict__={{"Primitive"=1}}}}, "all"=['f']}});
      call_lowered(@fused_subtract, (%1, %x))
    }}"""
    assert list(read(text).functions) == ["fused_subtract", "main"]
    np.testing.assert_allclose(checked_outputs(text, {"x": X})["0"], -np.exp(X), atol=1e-5)


def test_a_lone_region_runs_with_a_stand_in_for_its_weight():
    text = """
    def @tvmgen_default_clml_main_4(%i0: Tensor[(1, 2048), float32], Inline=1, Compiler="clml", Primitive=1) {
      %1 = fn (%v: Tensor[(1, 2048), float32], PartitionedFromPattern="nn.dense_", Composite="clml.dense") {
        nn.dense(%v, meta[relay.Constant][257] /* ty=Tensor[(1000, 2048), float32] */, units=None)
      };
      %1(%i0) /* ty=Tensor[(1, 1000), float32] */
    }"""
    execution = run(text)
    report = execution.report
    assert (report.status, report.check.verdict, execution.outputs["0"].shape) == ("ok", "matches", (1, 1000))
    assert {each.code: each.line for each in report.diagnostics} == {"stand-in-constants": 4, "missing-library": 2}
    assert execution.outputs["0"].std() > 0


@pytest.mark.parametrize("marks", ["", ", Primitive=1", ', Composite="clml.exp"'])
def test_a_nested_function_with_no_device_does_not_disturb_what_follows(marks):
    placed, copies = devices(f"""
    def @main(%x: {T}, virtual_device={CPU}) {{
      %0 = on_device(negative(%x), virtual_device={OPENCL});
      %inner = fn (%v: {T}{marks}) {{ exp(%v) }};
      %1 = on_device(%inner(%0), virtual_device={OPENCL});
      %2 = on_device(sin(%1), virtual_device={CPU});
      %3 = on_device(cos(%2), virtual_device={OPENCL});
      tanh(%3)
    }}""")
    inner = "inner" if marks else "exp"
    assert placed == {"negative": "opencl", inner: "opencl", "sin": "llvm", "cos": "opencl", "tanh": "llvm"}
    assert copies == 3


def saved_metadata(array, device_type):
    header = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, 2, 32, 1)
    tensor = header + struct.pack(f"<{array.ndim}qq", *array.shape, array.nbytes) + array.tobytes()
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": ["relay.Constant", "VirtualDevice"], "data": [2, 3]},
        {"type_key": "Array", "data": [4]},
        {"type_key": "Array", "data": [5]},
        {"type_key": "relay.Constant", "attrs": {"data": "0"}},
        {"type_key": "VirtualDevice", "attrs": {"device_type_int": str(device_type)}},
    ]
    return "\n#[metadata]\n" + json.dumps(
        {"root": 1, "nodes": nodes, "b64ndarrays": [base64.b64encode(tensor).decode()]}
    )


def test_pasted_metadata_gives_constants_their_data_and_devices_their_type():
    text = f"def @main(%x: {T}) {{ on_device(%x * meta[relay.Constant][0], virtual_device=meta[VirtualDevice][0]) }}"
    text += saved_metadata(X + 7, 1)
    execution = run(text, {"x": X})
    np.testing.assert_array_equal(execution.outputs["0"], X * (X + 7))
    assert (execution.report.diagnostics, devices(text)[0]) == ([], {"multiply": "llvm"})


def test_a_functions_own_device_may_be_in_the_metadata():
    text = f"def @main(%x: {T}, virtual_device=meta[VirtualDevice][0]) {{ exp(%x) }}"
    assert devices(text + saved_metadata(X, 1))[0] == {"exp": "llvm"}
    assert [each.code for each in run(text).report.diagnostics] == ["unknown-device"]


@pytest.mark.parametrize("comment", ["/* ty=Tensor[(5, 8), float32] */", "/*Tensor[(5, 8), float32]*/"])
def test_a_comment_gives_a_constant_its_type(comment):
    text = f"def @main(%x: Tensor[(2, 8), float32]) {{ nn.dense(%x, meta[relay.Constant][0] {comment}, units=None) }}"
    assert run(text).outputs["0"].shape == (2, 5)


def test_weights_with_no_type_get_it_from_their_operators():
    module = read("""fn (%x: Tensor[(1, 8, 8, 6), float16], %w, %b) {
      %0 = nn.conv2d(%x, %w, channels=4, groups=2, kernel_size=[3, 2], data_layout="NHWC", kernel_layout="HWIO");
      nn.dense(nn.batch_flatten(nn.bias_add(%0, %b, axis=3)), meta[relay.Constant][2], units=5)
    }""")
    main = module.functions["main"]
    weights = [*main.params[1:], main.bindings[-1].value.args[1]]
    assert [[size.value for size in each.type.shape] for each in weights] == [[3, 2, 3, 4], [4], [5, 168]]
    assert {each.type.dtype.name for each in weights} == {"float16"}


def test_tuple_parameters_are_flattened_and_dotted_names_are_kept():
    text = f"""def @main(%pair: ({T}, (float32,)), %input.1: {T}, %onnx::w/a: float32) {{
      let %twice = fn (%f, %v) {{ %f(%f(%v)) }};
      %twice(fn (%v) {{ %v * %pair.1.0 + %input.1 }}, %pair.0) - %onnx::w/a
    }}"""
    inputs = {"pair_0": X, "pair_1_0": np.float32(2), "input.1": X + 1, "onnx::w/a": np.float32(5)}
    np.testing.assert_array_equal(checked_outputs(text, inputs)["0"], (X * 2 + X + 1) * 2 + X + 1 - 5)


def test_open_sizes_that_must_be_equal_are_checked_when_it_runs():
    text = """def @main(%a: Tensor[(?, 3), float32], %b: Tensor[(?, ?), float32]) {
      %0 = fn (%p: Tensor[(?, 3), float32], Primitive=1) { exp(%p) };
      add(%0(%a), %b)
    }"""
    np.testing.assert_allclose(checked_outputs(text, {"a": X, "b": X})["0"], np.exp(X) + X, rtol=1e-5)
    assert run(text, {"a": X, "b": np.vstack([X, X])}).report.diagnostics[0].line == 3
    assert run(text, dim={"b_dim1": 3}).report.status == "ok"


def test_unknown_operators_are_listed_at_once():
    error = refusal(f"def @main(%x: {T}) {{\n  %0 = qnn.softmax(%x);\n  %1 = unique(%0);\n  unique(%1.0)\n}}")
    assert (error.code, error.line, error.column) == ("unsupported", 2, 8)
    assert re.findall(r"`(.*?)`", error.message) == ["qnn.softmax", "unique"]
    assert [each.line for each in error.related] == [3]


@pytest.mark.parametrize(
    ("body", "code", "column", "words"),
    [
        ("add(%x, %y)", "undefined-name", 9, "`%y`"),
        ("relu(%x)", "undefined-name", 1, "`nn.relu`"),
        ("@fused(%x)", "undefined-name", 1, "LowerTE"),
        ("add(%x %x)", "syntax", 8, "`,`"),
        ("exp(%x);", "syntax", 10, "no `;`"),
        ("exp(%x) /* ty", "syntax", 9, "`*/`"),
        ("add(%x)", "syntax", 1, "`add(%x, %y)`"),
        ("exp(meta[relay.Constant][0])", "syntax", 5, "/* ty="),
        ("%x + meta[relay.Constant][0] /* ty=float128 */", "unsupported", 6, "`float128`"),
        ("%0 = %x > 0f; %x + %0", "dtype-mismatch", 15, "`%0`"),
        ("nn.dense(%x, transpose(%x))", "shape-mismatch", 1, "`nn.dense`"),
        ("nn.dense(%x, %x, units=3)", "shape-mismatch", 1, "`units`"),
        ("split(%x, indices_or_sections=2, axis=1)", "shape-mismatch", 1, "equal parts"),
        ("let %y: Tensor[(3, 2), float32] = %x; %y", "shape-mismatch", 1, "Tensor[(2, 3), float32]"),
        ("(%x, %x).2", "shape-mismatch", 1, "2 items"),
        ("sum(%x, axes=[1])", "bad-attribute", 1, "`axis`"),
        ('nn.softmax(%x, axis="last")', "bad-attribute", 1, "an integer"),
        ("let %f = fn (%v) { %f(%v) }; %f(%x)", "unsupported", 20, "recursion"),
        ("ref(%x)", "unsupported", 1, "`ref`"),
        ("match (%x) { Nil => %x }", "unsupported", 1, "`match`"),
    ],
)
def test_a_mistake_is_pointed_at(body, code, column, words):
    error = refusal(f"def @main(%x: {T}) {{\n{body} }}")
    assert (error.code, error.line, error.column) == (code, 2, column), error
    assert words in error.message + error.fix
    assert "R." not in error.message + error.fix
