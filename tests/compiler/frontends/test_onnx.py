"""The ONNX importer's core: shapes, control flow, functions and refusals. ONNX Runtime is the oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest

from compiler.frontends.onnx.detect import is_onnx
from compiler.frontends.onnx.model import import_onnx
from compiler.ir.graph import all_bindings
from tests.support.programs import compiled, refusal, run

onnxruntime.set_default_logger_severity(3)


def model(graph, opset=21):
    return f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n{graph}'


def binary(text):
    return onnx.parser.parse_model(text).SerializeToString()


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def agrees(text, **inputs):
    """Compiles and runs the model. Returns the report."""
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    execution = run(text, inputs, target="llvm")
    assert execution.report.status == "ok", execution.report.diagnostics
    expected = onnxruntime.InferenceSession(binary(text)).run(None, inputs)
    for got, wanted in zip(execution.outputs.values(), expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)
    return execution.report


def codes(report):
    return [each.code for each in report.diagnostics]


SPLIT_HEADS = model("""g (float[batch, length, 6] x) => (float[?, ?, ?, ?] y)
    <int64 zero = {0}, int64 two = {2}, int64[1] first = {0}, int64[1] rest = {-1}, int64[1] heads = {2}> {
    shape = Shape(x)
    rows = Gather(shape, zero)
    width = Gather(shape, two)
    half = Div(width, two)
    a = Unsqueeze(rows, first)
    b = Unsqueeze(half, first)
    target = Concat<axis = 0>(a, rest, heads, b)
    [fold] parts = Reshape(x, target)
    [swap] y = Transpose<perm = [0, 2, 1, 3]>(parts)
}""")


def test_shape_arithmetic_leaves_no_trace_and_each_binding_knows_its_node():
    module = import_onnx(binary(SPLIT_HEADS), {}, [])
    found = [(each.value.operator, each.origin.nodes) for each in all_bindings(module.functions["main"])]
    assert found == [("reshape", ("fold",)), ("permute_dims", ("swap",))]
    assert not module.constants
    assert codes(agrees(SPLIT_HEADS, x=normal(3, 5, 6))) == []


def test_dim_sets_a_named_dimension():
    assert run(SPLIT_HEADS, target="llvm", dim={"batch": 4, "length": 7}).outputs["0"].shape == (4, 2, 7, 3)


SYMBOLIC = {
    "expand as PyTorch writes it": """<int64[1] keep = {-1}, int64[1] one = {1}> {
        rows = Shape<end = 1>(x) asked = Concat<axis = 0>(rows, keep, keep) is_kept = Equal(asked, keep)
        target = Where(is_kept, one, asked) y = Expand(x, target) }""",
    "a size as data": "{ count = Size(x) scale = Cast<to = 1>(count) y = Div(x, scale) }",
    "a shape as data": "{ shape = Shape(x) y = Cast<to = 1>(shape) }",
    "positions": """<int64 zero = {0}, int64 one = {1}> {
        shape = Shape(x) length = Gather(shape, one) places = Range(zero, length, one)
        steps = Cast<to = 1>(places) y = Add(x, steps) }""",
    "the last row": "<int64 last = {-1}> { y = Gather(x, last) }",
    "a slice up to a size": """<int64[1] zero = {0}, int64[1] one = {1}> {
        rows = Shape<end = 1>(x) y = Slice(x, zero, rows, one) }""",
    "backwards from before the start": """<int64[1] start = {-9}, int64[1] end = {-99}, int64[1] back = {-1}> {
        y = Slice(x, start, end, back, back) }""",
    "unequal halves": "{ a, b = Split<axis = 1, num_outputs = 2>(x) y = Concat<axis = 1>(b, a) }",
    "tiles": "<int64[2] repeats = {2, 3}> { y = Tile(x, repeats) }",
    "the last of equal maxima": "{ s = Sign(x) at = ArgMax<axis = 1, select_last_index = 1>(s) y = Cast<to = 1>(at) }",
    "a function of ONNX": "{ y = Elu<alpha = 0.5>(x) }",
}


@pytest.mark.parametrize("body", SYMBOLIC.values(), ids=SYMBOLIC)
def test_sizes_stay_symbolic(body):
    assert codes(agrees(model(f"g (float[n, ?] x) => (float[] y) {body}"), x=normal(3, 5))) == []


def test_a_size_that_needs_a_number_is_taken_from_the_inputs():
    text = model("g (float[n, 4] x) => (float[] y) { y = Squeeze(x) }")
    assert codes(agrees(text, x=normal(1, 4))) == ["specialised"]
    assert "the symbolic size `n`" in refusal(text).message


def test_a_symbolic_size_broadcasts_if_the_inputs_make_it_1():
    text = model("g (float[n, 4] x, float[m, 4] b) => (float[] y) { y = Add(x, b) }")
    assert codes(agrees(text, x=normal(3, 4), b=normal(3, 4))) == []
    assert codes(agrees(text, x=normal(3, 4), b=normal(1, 4))) == ["specialised"]
    assert codes(agrees(text, x=normal(1, 4), b=normal(3, 4))) == ["specialised"]


def test_what_symbolic_sizes_leave_open_is_settled_by_the_inputs():
    text = model("g (float[n, 4] x, int64[2, 4] i, float[m, 4] u) => (float[] y) { y = ScatterElements(x, i, u) }")
    report = agrees(text, x=normal(3, 4), i=[[0] * 4, [2] * 4], u=normal(2, 4) * 2)
    assert set(codes(report)) <= {"specialised"}


def test_only_an_input_that_decides_a_shape_is_specialised():
    text = model("g (float[6] x, int64[2] shape, float low) => (float[] y) { r = Reshape(x, shape) y = Clip(r, low) }")
    (note,) = agrees(text, x=normal(6), shape=[3, 2], low=np.float32(0.25)).diagnostics
    assert (note.code, "`shape`" in note.message) == ("specialised", True)
    assert "`shape` decides a shape" in refusal(text).message


def test_inputs_keep_names_that_python_refuses():
    text = model('g (float[3] "input.1", float[3] input_1) => (float[3] y) { y = Sub("input.1", input_1) }')
    agrees(text, **{"input.1": normal(3), "input_1": normal(3) * 3})


def test_seeded_indices_are_in_range_and_given_ones_are_checked():
    text = model("g (float[3, 2] table, int64[40] ids) => (float[40, 2] y) { y = Gather(table, ids) }")
    assert run(text, target="llvm").report.status == "ok"
    assert codes(run(text, {"ids": np.full(40, -4)}, target="llvm").report) == ["out-of-bounds"]


def branching(otherwise):
    return model(f"""g (float[2, 3] x, bool c) => (float[] y, float[] z) {{
        outer = Exp(x)
        y, z = If(c) <then_branch = t () => (float[] a, float[] b) {{ a = Neg(outer) b = Identity(x) }},
                      else_branch = e () => (float[] p, float[] q) {{ p = {otherwise}(outer) q = Abs(x) }}>
    }}""")


@pytest.mark.parametrize("condition", [True, False])
def test_if_is_decided_at_run_time_unless_it_decides_a_rank(condition):
    assert codes(agrees(branching("Sqrt"), x=normal(2, 3), c=condition)) == []
    assert codes(agrees(branching("Transpose"), x=normal(2, 3), c=condition)) == []
    assert codes(agrees(branching("ReduceMax<keepdims = 0>"), x=normal(2, 3), c=condition)) == ["specialised"]


def looping(condition):
    return model(f"""g (float[3] x) => (float[] y, float[] all) <int64 trips = {{5}}, bool yes = {{1}}> {{
        y, all = Loop(trips, yes, x) <body = b (int64 i, bool c, float[3] v) => (bool go, float[3] w, float[3] seen) {{
            w = Add(v, x) seen = Neg(w) {condition} }}>
    }}""")


def test_a_loop_is_unrolled_unless_data_ends_it():
    agrees(looping("two = Constant<value_int = 2>() go = Less(i, two)"), x=normal(3))
    on_data = looping("top = ReduceMax<keepdims = 0>(w) ten = Constant<value_float = 10.0>() go = Less(top, ten)")
    assert codes(agrees(on_data, x=np.float32([1, 3, -2]))) == []


def test_sequences_are_tuples():
    body = """<int64 two = {2}, int64 first = {0}> {
        parts = SplitToSequence(x, two) last = SequenceAt(parts, two) fewer = SequenceErase(parts)
        turned = SequenceInsert(fewer, last, first) y = ConcatFromSequence<axis = 0>(turned) }"""
    agrees(model(f"g (float[5, 2] x) => (float[] y) {body}"), x=normal(5, 2))


def test_a_local_function_takes_attributes_and_defaults():
    text = model("""g (float[4] x) => (float[4] y) { h = local.Leak<slope = 0.5>(x) y = local.Leak(h) }
        <domain: "local", opset_import: ["" : 21]>
        Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    agrees(text, x=normal(4))


def test_attributes_of_opset_7():
    body = """{ a = Unsqueeze<axes = [0]>(x) b = Slice<starts = [1], ends = [9], axes = [2]>(a)
        c = Clip<min = -0.5>(b) d = Softmax(c)
        e, f = Split<axis = 2, split = [1, 2]>(d) y = ReduceL2<axes = [2]>(f) }"""
    agrees(model(f"g (float[3, 4] x) => (float[] y) {body}", opset=7), x=normal(3, 4))


def test_integer_powers_keep_every_digit():
    text = model("g (int64[5] a, int64[5] b) => (int64[5] y) { y = Pow(a, b) }")
    outputs = run(text, {"a": np.array([3, -1, -1, 2, 0]), "b": np.array([39, 101, -2, -1, 0])}, target="llvm").outputs
    assert outputs["0"].tolist() == [3**39, -1, 1, 0, 1]


def test_unsupported_operators_are_listed_together():
    body = "{ [noise] a = RandomNormalLike(x) [mine] b = local.Magic(a) [again] y = local.Magic(b) }"
    error = refusal(model(f"g (float[2] x) => (float[2] y) {body}"))
    assert error.code == "unsupported"
    assert "`local.Magic` (2 nodes: `mine`, `again`); `RandomNormalLike` (1 node: `noise`)" in error.message


def with_external_data():
    proto = onnx.parser.parse_model(SPLIT_HEADS)
    proto.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    proto.graph.initializer[0].external_data.add(key="location", value="weights.bin")
    return proto.SerializeToString()


def one_node(node, x="float[2, 3]", opset=21):
    return model(f"g ({x} x) => (float[] y) {{ {node} }}", opset)


REFUSED = [
    (with_external_data(), "bad-model", "external file `weights.bin`"),
    (one_node("y = Relu(x)", x="complex64[2]"), "unsupported", "element type complex64, which `x` has"),
    (one_node("y = Relu(x)", opset=999), "unsupported", "opset 999"),
    (one_node("y = Relu(z)"), "undefined-name", "`z`"),
    (one_node("y = Relu(x, x)"), "bad-attribute", "cannot take 2 inputs"),
    (one_node("y = Softmax<axis = 1.0>(x)"), "bad-attribute", "`axis` to be of the kind INT"),
    (one_node("y = Add<broadcast = 1>(x, x)", opset=6), "unsupported", "attribute `broadcast`"),
    (one_node('y = Sum(x, "", x)'), "bad-attribute", "needs its input"),
    (one_node("[product] y = MatMul(x, x)"), "shape-mismatch", "Node `product` (MatMul)"),
]


@pytest.mark.parametrize(("program", "code", "words"), REFUSED, ids=[words for _, _, words in REFUSED])
def test_a_refusal_names_its_cause(program, code, words):
    error = refusal(program)
    assert (error.code, words in error.message) == (code, True), error


def test_a_file_cut_anywhere_is_called_truncated():
    whole = binary(one_node("y = Relu(x)").replace(', "local" : 1', ""))
    for length in range(2, len(whole)):
        assert "truncated" in compiled(whole[:length]).report.diagnostics[0].message


def test_a_syntax_error_has_its_place():
    error = refusal(model("g (float[2] x) => (float[2] y) {\n    y = Relu(x;\n}"))
    assert (error.code, error.line, error.column) == ("syntax", 3, 15)


def test_other_formats_are_not_taken_for_onnx():
    assert is_onnx(b"# a comment\ng (float[2] x) => (float[2] y) { y = Relu(x) }")
    for other in (b"", b"@T.prim_func\ndef main(): ...", b"def @main(%x: int32) { %x }", b"fn (%x) -> int32 {", b"PK"):
        assert not is_onnx(other)
