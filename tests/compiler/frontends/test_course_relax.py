"""Relax as courses and notebooks write it: calls by name, tuples and shapes at the entry, and early spellings."""

import textwrap

import numpy as np
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.engines import installed
from compiler.engines.tvm.writing import write_for_tvm
from compiler.frontends.tvmscript.module import parse_module
from compiler.reference.evaluate import evaluate
from tests.support.graphs import reread
from tests.support.programs import checked_outputs, compiled, refusal, run, stage_text

X = np.arange(12, dtype="float32").reshape(2, 6)
MATRIX, ROWS, ROW = (f'R.Tensor({shape}, "float32")' for shape in ("(2, 6)", '("n", 6)', "(6,)"))
LOOPS = """
@tvm.script.ir_module
class Net:
    @T.prim_func
    def double(A: T.Buffer((2, 6), "float32"), B: T.Buffer((2, 6), "float32")):
        T.func_attr({"global_symbol": "twice"})
        for i, j in T.grid(2, 6):
            with T.block("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * 2.0
"""


def module(body, parameters=f"x: {MATRIX}"):
    """The body starts on line 14."""
    return f"{LOOPS}\n    @R.function\n    def main({parameters}):\n{textwrap.indent(body, ' ' * 8)}\n"


def values(text, **inputs):
    return [each.tolist() for each in evaluate(reread(parse_module(text)), inputs).values()]


@pytest.fixture
def tvm(with_tvm, monkeypatch):
    monkeypatch.setattr(installed, "_installed", {with_tvm.name: with_tvm})


@pytest.mark.parametrize(
    "call",
    [
        f'R.call_dps_packed("twice", (x,), {MATRIX})',
        f'R.call_dps_packed(R.ExternFunc("double"), x, out_ty={MATRIX})',
        f'R.call_tir("twice", (x,), out_sinfo={MATRIX})',
        'R.call_tir(double, (x,), (2, 6), dtype="float32")',
        'relax.call_tir(double, (x,), (2, 6), "float32")',
        'R.call_tir(double, (x,), shape=[(2, 6)], dtype=["float32"])',
    ],
)
def test_every_spelling_calls_the_loop_function(call):
    for annotation in ('Tensor((2, 6), "float32")', 'Tensor[(2, 6), "float32"]'):
        assert values(module(f"return {call}", f"x: {annotation}"), x=X) == [(X * 2).tolist()]


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        (f'R.call_dps_packed("env.relu", (x,), {MATRIX})', "unsupported", "registered by Python"),
        (f'R.call_dps_packed("twice", (x,), {ROW})', "shape-mismatch", "`B` of `double`"),
        ('R.call_tir(doubel, (x,), (2, 6), dtype="float32")', "undefined-name", "no function `doubel`"),
        ('R.call_tir(double, (x,), dtype="float32")', "syntax", "cannot be called like this"),
        ("R.tensor_to_shape(x)", "dtype-mismatch", "vector of integers"),
        ("R.layout_transform(x, lambda i: (i,))", "shape-mismatch", "index map of 1 index"),
        ("R.layout_transform(x, lambda i, j: (i, j // 2))", "bad-attribute", "several elements to one place"),
        ("R.layout_transform(x, lambda i, j: (i, j % 4))", "bad-attribute", "several elements to one place"),
        ("R.layout_transform(x, lambda i, j: (i + j,))", "unsupported", "split, join and reorder"),
        ("R.layout_transform(x, lambda i, j: (i * j, j))", "unsupported", "split, join and reorder"),
        ("R.layout_transform(x, lambda i, j: (j, i), axis_separators=[1])", "unsupported", "axis separators"),
        ("R.layout_transform(x, 3)", "bad-attribute", "lambda i, j"),
        ("R.nn.attention(x, x, x)", "shape-mismatch", "rank 4"),
        ("R.nn.attention(q, k, k)", "shape-mismatch", "cannot share the 2 heads"),
        ("R.nn.attention(q, q, q, k)", "shape-mismatch", "adds its bias"),
        ("R.nn.attention(q, q, q, causal_mask='Left')", "bad-attribute", "Left"),
        ("R.nn.attention(q, q, q, window_size=2)", "unsupported", "sliding window"),
    ],
)
def test_a_mistake_is_explained_on_its_line(value, code, words):
    heads = 'q: R.Tensor((1, 4, 3, 2), "float32"), k: R.Tensor((1, 4, 2, 2), "float32")'
    error = refusal(module(f"return {value}", f"x: {MATRIX}, {heads}"))
    assert (error.code, error.line) == (code, 14) and words in error.message


def test_a_shape_is_worked_out_from_sizes_and_constants():
    body = """sizes = R.shape_to_tensor(R.shape_of(x))
shape: R.Shape(ndim=2) = R.tensor_to_shape(sizes * R.const([2, 1], "int64") // R.const([1, 2], "int64"))
y: R.Tensor(shape, "float32") = R.reshape(x, shape)
return y, R.reshape(x, R.call_pure_packed("vm.builtin.tensor_to_shape", R.const([-1], "int64")))"""
    assert values(module(body, f"x: {ROWS}"), x=X) == [X.reshape(4, 3).tolist(), X.ravel().tolist()]


def test_a_shape_is_not_read_from_stand_in_values():
    body = 'c: R.Tensor((2,), "int64") = metadata["relax.expr.Constant"][0]\nreturn R.reshape(x, R.tensor_to_shape(c))'
    assert refusal(module(body)).code == "unsupported"


NESTED = module(
    'n, m = T.int64(), T.int64()\nreturn p[0] - p[1][0], R.ones(s, "int32"), R.zeros(open, "int8")',
    f'p: R.Tuple({ROWS}, R.Tuple({ROW})), s: R.Shape(["n", 1, "m", "m + 1"]), open: R.Shape(ndim=1)',
)
NESTED_INPUTS = {"p_0": X, "p_1_0": X[0], "s_0": np.int64(2), "s_2": np.int64(3), "open_0": np.int64(5)}


def assert_nested_outputs(outputs):
    assert outputs["0"].tolist() == (X - X[0]).tolist()
    assert (outputs["1"].shape, outputs["2"].shape) == ((2, 1, 3, 4), (5,))


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_the_items_of_tuples_and_shapes_are_inputs(target):
    assert_nested_outputs(checked_outputs(NESTED, NESTED_INPUTS, target=target))


def test_an_item_does_not_take_another_parameters_name():
    text = module("return p[0] - p_0", f"p: R.Tuple({ROW}), p_0: {ROW}")
    assert values(text, p_0_1=X[1], p_0=X[0]) == [[6] * 6]


def test_a_caller_of_the_entry_passes_the_items_too():
    text = module("return p[0] * p[1]", f"p: R.Tuple({ROW}, {ROW})")
    text += f"    @R.function\n    def square(x: {ROW}):\n        return Net.main((x, x))\n"
    assert evaluate(reread(parse_module(text)).replace(entry="square"), {"x": X[0]})["0"].tolist() == [*X[0] ** 2]


def test_a_size_that_no_input_gives_is_refused():
    with pytest.raises(DiagnosticError, match="computed size"):
        parse_module(module('return R.ones(s, "int8")', 's: R.Shape(["n * 2"])'))


def test_a_stage_that_allocates_takes_the_same_inputs():
    body = """n = T.int64()
R.call_packed("vm.builtin.check_shape_info", s, R.prim_value(2), R.str("s"))
R.call_packed("vm.builtin.check_tuple_info", p, R.prim_value(1), R.str("p"))
out = R.builtin.alloc_tensor(R.shape([2, 6]), R.dtype("float32"), R.prim_value(0))
R.call_packed("twice", p[0], out)
return R.reshape(out, s)"""
    text = module(body, f'p: R.Tuple({MATRIX}), s: R.Shape(["n", 3])')
    assert values(text, p_0=X, s_0=np.int64(4)) == [(X * 2).reshape(4, 3).tolist()]


def test_tvm_runs_tuples_and_shapes_and_says_that_it_got_their_items(tvm):
    execution = run(NESTED, NESTED_INPUTS, engine="tvm", target="llvm", bisect=True)
    report = execution.report
    assert_nested_outputs(execution.outputs)
    assert all(each.judged for each in report.passes[1:] if each.changed)
    notes = write_for_tvm(parse_module(NESTED, with_hints=True), "0.27.0").notes
    assert [note.message.split("`")[1] for note in notes] == ["R.Tuple", "R.Shape"]


def test_tvm_is_given_the_calls_as_they_were_written(tvm):
    body = f"""y = R.call_dps_packed("twice", (x,), {MATRIX})
return R.layout_transform(y, lambda T, R: (R // 4, 0, T, R % 4), pad_value=-1)"""
    assert "R.call_dps_packed(" in stage_text(compiled(module(body), engine="tvm", target="llvm"), "from_source")
    execution = run(module(body), {"x": X}, engine="tvm", target="llvm", bisect=True)
    assert all(each.judged for each in execution.report.passes[1:] if each.changed)
    padded = np.pad(X * 2, [(0, 0), (0, 2)], constant_values=-1)
    assert execution.outputs["0"].tolist() == padded.reshape(1, 2, 2, 4).transpose(2, 0, 1, 3).tolist()


def test_a_buffer_that_only_a_hint_names_needs_no_memory():
    """TVM leaves one behind in its loops for attention."""
    hint = 'gone = T.Buffer((4,))\nT.block_attr({"layout_free_placeholders": [gone]})\n'
    text = LOOPS.replace("B[vi, vj] =", textwrap.indent(hint, " " * 16).lstrip() + " " * 16 + "B[vi, vj] =")
    assert values(text, A=X, B=X * 0) == [(X * 2).tolist()]
    assert "has no memory" in refusal(text.replace("2.0", "gone[0]")).message


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_attention_with_fewer_heads_sorting_and_packing_agree_with_numpy(target):
    random = np.random.default_rng(0)
    q, k, bias = (random.normal(size=shape).astype("float32") for shape in [(2, 3, 4, 5), (2, 4, 2, 5), (1, 4, 1, 4)])
    inputs = {"q": q, "k": k, "bias": bias}
    body = """y = R.nn.attention_bias(q, k, k, bias, scale=T.float32(0.5), causal_mask="BottomRight", window_size=None)
packed = R.layout_transform(q, T.index_map(lambda b, s, h, d: (b, h, s * 5 + d)), None, axis_separators=[])
return y, R.sort(q, 1, descending=True), R.argsort(q), packed"""
    parameters = ", ".join(f'{name}: R.Tensor({x.shape}, "float32")' for name, x in inputs.items())
    outputs = checked_outputs(module(body, parameters), inputs, target=target)
    for b, row, head in np.ndindex(2, 3, 4):
        seen = k[b, : row + 2, head // 2]
        powers = np.exp(seen @ q[b, row, head] * 0.5 + bias[0, head, 0, : row + 2])
        np.testing.assert_allclose(outputs["0"][b, row, head], powers / powers.sum() @ seen, atol=1e-5)
    np.testing.assert_array_equal(outputs["1"], -np.sort(-q, 1))
    np.testing.assert_array_equal(outputs["2"], np.argsort(q))
    np.testing.assert_array_equal(outputs["3"], q.swapaxes(1, 2).reshape(2, 4, 15))


@pytest.mark.parametrize(
    "lines",
    [
        "%%time\n%matplotlib inline",
        "!pip install one \\\n  two",
        "try:\n    import tvm\nexcept ImportError:\n    %pip install tvm\n    !echo done",
        "files = !ls\nbest = %timeit -o f()",
        "Net.show?\n?Net.script",
        'import IPython\nIPython.display.Code(Net.script(), language="python")\nNet.show()',
    ],
)
def test_a_notebooks_lines_are_skipped(lines):
    text = module("n = 3\nrest = (5\n  %n if True else 0)\nreturn x * rest")  # a remainder is no command
    assert values(f"{lines}\n{text}\n{lines}\n", x=X) == [(X * 2).tolist()]


def test_a_command_inside_a_function_is_not_lost_in_silence():
    assert refusal(module("!rm x\nreturn x")).line == 14
