"""Constants whose data is beside the text, in TVM's metadata, or nowhere."""

import base64
import json
import struct

import numpy as np
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.metadata import decode_tables
from compiler.reference.constants import unprinted_constants
from tests.support.graphs import graph, graph_text, refusal, reread
from tests.support.programs import checked_outputs, compiled, stage_text

TABLE = "relax.expr.Constant"
ENTRY = f'metadata["{TABLE}"][0]'
DENSE = graph_text("x: f32[2, 20]", f"y: f32[2, 5] = R.matmul(x, {ENTRY})\nreturn y")
X, WEIGHT = (np.random.default_rng(0).normal(size=shape).astype("float32") for shape in ((2, 20), (20, 5)))


def encoded(array):
    code, bits = (1, 1) if array.dtype == bool else ("iuf".index(array.dtype.kind), array.itemsize * 8)
    header = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, code, bits, 1)
    sizes = struct.pack(f"<{array.ndim}qq", *array.shape, array.nbytes)
    return base64.b64encode(header + sizes + array.tobytes()).decode()


def older_json(array):
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": [TABLE], "data": [2]},
        {"type_key": "Array", "data": [3, 4]},
        {"type_key": TABLE, "attrs": {"data": "0"}},
        {"type_key": "IntImm", "attrs": {"value": "1"}},
    ]
    return json.dumps({"root": 1, "nodes": nodes, "b64ndarrays": [encoded(array)]})


def current_json(array):
    nodes = [
        {"type": "ffi.String", "data": TABLE},
        {"type": "ffi.Tensor", "data": encoded(array)},
        {"type": TABLE, "data": {"data": 1}},
        {"type": "ffi.Array", "data": [2, 0]},
        {"type": "ffi.Map", "data": [0, 3]},
    ]
    return json.dumps({"root_index": 4, "nodes": nodes})


def codes(compilation):
    return [each.code for each in compilation.report.diagnostics]


@pytest.mark.parametrize("save", [older_json, current_json])
@pytest.mark.parametrize("array", [WEIGHT, np.array(-3), np.array([True, False]), np.ones((2, 0), "float16")])
def test_a_saved_tensor_is_decoded(save, array):
    tensor, other = decode_tables(save(array))[TABLE]
    np.testing.assert_array_equal(tensor, array, strict=True)
    assert other is None


@pytest.mark.parametrize(
    "text", ["", "[]", "7", older_json(X)[:-9], older_json(X).replace(encoded(X), encoded(X)[:100])], ids=len
)
def test_damaged_metadata_is_a_diagnostic(text):
    with pytest.raises(DiagnosticError, match="damaged"):
        decode_tables(text)


def test_the_data_may_come_from_the_table_the_submission_or_the_inputs():
    table = f'metadata = tvm.ir.load_json("""{older_json(WEIGHT)}""")\n'
    for text, inputs, constants in [
        (table + DENSE, {}, None),
        (DENSE, {}, {"constant_0": WEIGHT, "unused": X}),
        (DENSE, {"constant_0": WEIGHT}, None),
    ]:
        assert codes(compiled(text, inputs, constants=constants)) == []
        outputs = checked_outputs(text, {"x": X, **inputs}, constants=constants, target="llvm")
        np.testing.assert_allclose(outputs["0"], X @ WEIGHT, atol=1e-5)


@pytest.mark.parametrize(("array", "code"), [(WEIGHT.T, "shape-mismatch"), (WEIGHT.astype(float), "dtype-mismatch")])
def test_an_array_of_another_type_is_refused(array, code):
    assert codes(compiled(DENSE, constants={"constant_0": array})) == [code]


def test_a_large_constant_is_never_printed_and_every_stage_compiles_on_with_it():
    compilation = compiled(DENSE, constants={"constant_0": WEIGHT}, target="llvm")
    for stage in ("Parse", "AOTLowerMain", "FlattenBuffer", "MakePackedAPI"):
        text = stage_text(compilation, stage)
        assert 'I.constant("constant_0", shape=(20, 5), dtype="float32")' in text
        outputs = checked_outputs(
            text, {"x": X}, constants=unprinted_constants(compilation.after(stage)), target="llvm"
        )
        np.testing.assert_allclose(outputs["0"], X @ WEIGHT, atol=1e-5)
        assert codes(compiled(text, prepare=True, target="llvm")) == ["stand-in-constants"]


def test_stand_ins_suit_their_use_and_follow_the_seed():
    entries = [f'metadata["ir.GenericConst"][{index}]' for index in range(5)]
    body = f"rows: i64[99] = {entries[4]}\ny = R.nn.batch_norm(x, {', '.join(entries[:4])}, axis=1)[0]\n"
    text = graph_text("x: f32[3, 80]", body + "return R.take(y, rows, axis=0)")
    first, again, other = (compiled(text, seed=seed, prepare=True) for seed in (1, 1, 2))
    assert codes(first) == ["stand-in-constants"]
    drawn = unprinted_constants(first.after("Parse"))
    assert drawn["constant_3"].min() > 0
    assert set(drawn["constant_4"]) == {0, 1, 2}
    assert np.array_equal(drawn["constant_0"], unprinted_constants(again.after("Parse"))["constant_0"])
    assert not np.array_equal(drawn["constant_0"], unprinted_constants(other.after("Parse"))["constant_0"])


HELPERS = """
@R.function
def scale(a: f32[7]):
    return a + a
@T.prim_func
def copy(A: T.Buffer((9,), "float32"), B: T.Buffer((9,), "float32")):
    for i in range(9):
        B[i] = A[i]
"""


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        ("y: f32[4, 2] = ENTRY", (4, 2)),
        ("y = Module.scale(ENTRY)", (7,)),
        ("y = R.call_tir(Module.copy, (ENTRY,), out_sinfo=f32[9])", (9,)),
        ("y: f32[2, 3, 4] = R.permute_dims(ENTRY, axes=[1, 2, 0])", (4, 2, 3)),
        ("y: f32[1, 6, 1] = R.reshape(ENTRY, R.shape([1, 6, 1]))", (6,)),
        ("y: f32[1, 4, 8, 5] = R.linear(x, ENTRY)", (5, 6)),
        ("y: f32[1, 10, 8, 2] = R.nn.conv2d(x, ENTRY, padding=[1, 0], dilation=[1, 2], groups=2)", (10, 2, 3, 3)),
        ('y: f32[1, 2, 8, 7] = R.nn.conv2d(x, ENTRY, data_layout="NHWC", kernel_layout="HWIO")', (3, 1, 6, 7)),
        ("y = R.nn.rms_norm(x, ENTRY, axes=[-2, -1])", (8, 6)),
        ("y: f32[1, 4, 8, 6] = R.add(x, ENTRY)", (4, 1, 1)),
        ("y: f32[1, 2, 4, 3] = R.nn.conv2d(x, ENTRY, strides=[2, 2], padding=[1, 1])", (2, 4, 3, 3)),
    ],
)
def test_without_the_table_a_use_gives_the_type(line, shape):
    module = graph("x: f32[1, 4, 8, 6]", f"{line.replace('ENTRY', ENTRY)}\nreturn y", HELPERS)
    assert reread(module).blanks["constant_0"].shape == shape


@pytest.mark.parametrize(
    "line",
    [
        "y: f32[5, 4, 8, 6] = R.add(x, ENTRY)",
        "y = R.matmul(x, ENTRY)",
        "y = R.nn.conv2d(x, ENTRY)",
    ],
)
def test_a_type_that_is_open_is_asked_for(line):
    error = refusal("x: f32[1, 4, 8, 6]", f"{line.replace('ENTRY', ENTRY)}\nreturn y")
    assert (error.code, error.line) == ("undefined-name", 5)
    assert f'R.Tensor((3,), "float32") = {ENTRY}' in error.fix
