"""Each limit on a job's size, in a real confined child that has little memory and time."""

import base64
import io
import json
import re
import struct
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper

from compiler.common.arrays import pack_arrays
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from tasks import roles
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings, variable
from tasks.steps import Observer, compile_in, execute_in
from tests.support.jobs import DOUBLE, error_of
from tests.support.processes import lowerlab
from tests.support.programs import function, machine
from tests.support.pytorch_archives import archive, edited

CAPS = Settings.from_environment({"LOWERLAB_MEMORY_MB": "600", "LOWERLAB_COMPILE_SECONDS": "30"})
CAPS = replace(CAPS, model_seconds=1)
VECTOR = 'A: T.Buffer((4,), "float32")'
HEADER = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>\n'


@pytest.fixture(scope="module")
def launcher():
    with Launcher(roles.COMPILING, CAPS, warm=True) as started:
        yield started


def compile_under(launcher, make, **limits):
    made = make()
    program, inputs, options = (*made, {})[:3] if isinstance(made, tuple) else (made, None, {})
    submission = Submission(
        program.encode() if isinstance(program, str) else program, Options(target="llvm", **options), inputs
    )
    with launcher.start_child(settings=replace(CAPS, **limits)) as child:
        return compile_in(child, Run(submission), machine(), Observer())


def long_sum(terms):
    return function(VECTOR, "A[0] = " + " + ".join(["A[1]"] * terms))


def doubling_macros(levels, calls=2):
    text = "@T.macro\ndef m0(A):\n    A[0] = A[1]\n"
    text += "".join(f"@T.macro\ndef m{n + 1}(A):\n" + f"    m{n}(A)\n" * calls for n in range(levels))
    return text + function(VECTOR, f"m{levels}(A)")


def doubling_argument(levels):
    text = "@T.macro\ndef m0(A, x):\n    A[0] = x\n"
    text += "".join(f"@T.macro\ndef m{n + 1}(A, x):\n    m{n}(A, x * x + x * x)\n" for n in range(levels))
    return text + function(VECTOR, f"m{levels}(A, A[1])")


def doubling_relay(levels):
    text = "def @f0(%x) { negative(%x) }\n"
    text += "".join(f"def @f{n + 1}(%x) {{ @f{n}(@f{n}(%x)) }}\n" for n in range(levels))
    return text + f"def @main(%x: Tensor[(2), float32]) {{ @f{levels}(%x) }}"


def doubling_onnx(levels):
    text = HEADER + f"main (float[2] x) => (float[2] y) {{ y = my.f{levels}(x) }}\n"
    bodies = ["y = Identity(x)", *(f"t = my.f{n}(x) y = my.f{n}(t)" for n in range(levels))]
    head = '<domain: "my", opset_import: ["" : 21, "my" : 1]>'
    return text + "".join(f"{head} f{n} (x) => (y) {{ {body} }}\n" for n, body in enumerate(bodies))


def varint_model(count):
    """A zero takes one byte in the file, and eight in memory."""
    weight = TensorProto(name="w", data_type=TensorProto.INT64, dims=[count], int64_data=[0] * count)
    x, y = (helper.make_tensor_value_info(name, TensorProto.INT64, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Gather", ["w", "x"], ["y"])], "main", [x], [y], [weight])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def zip_bomb(name, megabytes):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr(name, b"")
        bomb.infolist()[0].file_size = megabytes << 20  # the table of contents is all that may be read
    return stream.getvalue()


def npy_header(shape):
    np.lib.format.write_array_header_1_0(
        stream := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


def saved_metadata(vector):
    head = struct.pack("<QQiiiBBHqq", 0xDD5E40F096B4A13F, 0, 1, 0, 1, 2, 32, 1, vector.size, vector.nbytes)
    nodes = [{"keys": ["relay.Constant"], "data": [1]}, {"data": [2]}]
    nodes.append({"type_key": "relay.Constant", "attrs": {"data": "0"}})
    return json.dumps({"root": 0, "nodes": nodes, "b64ndarrays": [base64.b64encode(head + vector.tobytes()).decode()]})


def with_pickle(opcodes):
    return edited(archive("cnn.pt"), "data.pkl", lambda _: b"\x80\x02" + opcodes + b".")


def onnx_of_shape(size, rest):
    constants = f"s = Constant<value_ints = [{size}]>() c = ConstantOfShape<value = int64[1] {{2}}>(s)"
    return HEADER + f"main (int64[2] x) => (int64[2] y) {{ {constants} {rest} }}"


BOMBS = {
    "text": ("source_kb", lambda: DOUBLE + "#" * 2**20),
    "schedule": ("source_kb", lambda: (DOUBLE, None, {"schedule": "pass\n" * 300_000})),
    "model file": ("model_mb", lambda: b"\x08\x0a" + bytes(128 << 20)),
    "archive": ("model_mb", lambda: zip_bomb("model/data.pkl", 3000)),
    "traced code": ("model_mb", lambda: edited(archive("cnn.pt"), ".py", lambda _: b"a;" * 3_000_000)),
    "npz": ("tensor_mb", lambda: (DOUBLE, zip_bomb("A.npy", 3000))),
    "npy header": ("tensor_mb", lambda: (DOUBLE, npy_header((2**40,)))),
    "buffers": ("tensor_mb", lambda: DOUBLE.replace("64", "2000000000")),
    "ConstantOfShape": ("tensor_mb", lambda: onnx_of_shape(2**36, "m = ReduceMax(c) y = Reshape(x, m)")),
    "folded constant": (
        "tensor_mb",
        lambda: onnx_of_shape(2**30, "m = CumSum(c, z) y = Gather(m, x)").replace(
            "{ s =", "{ z = Constant<value_int = 0>() s ="
        ),
    ),
    "outputs": ("output_mb", lambda: function('A: T.Buffer((200000000,), "float32")', "A[0] = 1.0")),
    "sum": ("nesting_depth", lambda: long_sum(5000)),
    "Relay brackets": ("nesting_depth", lambda: "fn (%x: float32) { " + "abs(" * 5000 + "%x" + ")" * 5000 + " }"),
    "ONNX brackets": ("nesting_depth", lambda: HEADER + "main (" + "seq(" * 100_000),
    "macros": ("unrolled_size", lambda: doubling_macros(15, calls=4)),
    "macro argument": ("unrolled_size", lambda: doubling_argument(15)),
    "Relay calls": ("unrolled_size", lambda: doubling_relay(40)),
    "ONNX functions": ("unrolled_size", lambda: doubling_onnx(40)),
    "shared tuples": ("unrolled_size", lambda: with_pickle(b"})" + b"2\x86" * 60 + b"Ns")),
    "deep tuples": ("unrolled_size", lambda: with_pickle(b"})" + b"\x85" * 900_000 + b"Ns")),
}


@pytest.mark.parametrize("name", BOMBS)
def test_the_default_limit_answers_before_time_or_memory_runs_out(launcher, name):
    setting, make = BOMBS[name]
    error = error_of(compile_under(launcher, make).report)
    assert (error.code, variable(setting) in error.fix) == ("limit-exceeded", True), error
    assert re.search(rf"\d( [KM]B)?, over the [a-z ]+ limit of {getattr(CAPS, setting):,}", error.message)


@pytest.mark.parametrize(
    ("setting", "tight", "line", "make"),
    [
        ("source_kb", 1, None, lambda: DOUBLE + "#" * 2000),
        ("model_mb", 1, None, lambda: varint_model(200_000)),
        ("model_mb", 1, None, lambda: edited(archive("cnn.pt2"), "weight_0", lambda old: old + bytes(2**20))),
        ("nesting_depth", 20, 3, lambda: long_sum(30)),
        ("unrolled_size", 30, 6, lambda: doubling_macros(4)),
        ("unrolled_size", 30, None, lambda: doubling_onnx(5)),
        ("unrolled_size", 30, 4, lambda: doubling_relay(5)),
        ("tensor_mb", 1, 2, lambda: DOUBLE.replace("64", "200000")),
        ("output_mb", 1, 2, lambda: DOUBLE.replace("64", "300000")),
        ("trace_mb", 1, None, lambda: function(VECTOR, f"{'x' * 200_000} = A[1] * A[2]\nA[0] = {'x' * 200_000}")),
    ],
)
def test_raising_the_setting_admits_the_program(launcher, setting, tight, line, make):
    error = error_of(compile_under(launcher, make, **{setting: tight}).report)
    assert (error.code, variable(setting) in error.fix) == ("limit-exceeded", True), error
    assert (error.line is None) == (line is None)
    admitted = compile_under(launcher, make, **{setting: tight * 100})
    assert admitted.bundle, admitted.report.diagnostics


@pytest.mark.parametrize("depth", [500, 1000])
def test_a_program_just_within_the_nesting_depth_compiles(launcher, depth):
    outcome = compile_under(launcher, lambda: long_sum(depth - 5), nesting_depth=depth, compile_seconds=120)
    assert outcome.bundle, outcome.report.diagnostics


@pytest.mark.parametrize("text", ["(" * 300 + "1" + ")" * 300, "-" * 100_000 + "1", "1 + " * 100_000 + "1"], ids=len)
def test_what_is_too_deep_for_pythons_own_parser_has_a_place(launcher, text):
    error = error_of(compile_under(launcher, lambda: function(VECTOR, f"A[0] = {text}")).report)
    assert (error.code, error.line, "nesting depth limit" in error.message) == ("limit-exceeded", 3, True)


def test_a_pickle_cannot_reserve_memory_by_naming_a_distant_slot(launcher):
    error = error_of(compile_under(launcher, lambda: with_pickle(b"Nr" + struct.pack("<I", 2**27))).report)
    assert (error.code, "slot 134,217,728" in error.message) == ("bad-model", True)


def test_weights_and_a_models_own_text_are_not_source(launcher):
    imported = compile_under(launcher, lambda: archive("cnn.pt2"), source_kb=1)
    text = imported.report.model.text
    assert imported.bundle and len(text) > 1024
    with launcher.start_child(settings=replace(CAPS, source_kb=1)) as child:
        edit = Submission(text.encode(), Options(target="llvm"), constants=pack_arrays({}))
        assert compile_in(child, Run(edit), machine(), Observer()).bundle

    saved = saved_metadata(np.zeros(2**19, "float32"))
    relay = f"def @main(%x: Tensor[(1), float32]) {{ add(%x, meta[relay.Constant][0]) }}\n#[metadata]\n{saved}"
    assert len(relay) > 2**21 and compile_under(launcher, lambda: relay).bundle


def test_the_child_that_runs_keeps_temporaries_within_the_tensor_memory(launcher):
    body = 'B = T.alloc_buffer((400000,), "float32")\nfor i in range(400000):\n    B[i] = A[i % 4]\n'
    body += "for i in range(400000):\n    A[i % 4] += B[399999 - i]"
    compiled = compile_under(launcher, lambda: function(VECTOR, body))
    with Launcher(roles.RUNNING, replace(CAPS, tensor_mb=1)) as running, running.start_child() as child:
        error = error_of(execute_in(child, compiled.bundle, compiled.report, Observer()).report)
    assert "temporary buffers take 2 MB, over the tensor memory limit of 1 MB" in error.message


def test_the_command_obeys_the_environment():
    done = lowerlab("run", "-", input=DOUBLE + "#" * 3000, environment={"LOWERLAB_SOURCE_KB": "2"})
    assert done.returncode == 1
    assert "The program's text takes 4 KB, over the source size limit of 2 KB." in done.stderr
    assert "LOWERLAB_SOURCE_KB" in done.stderr
