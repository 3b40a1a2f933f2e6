import numpy as np
import pytest

from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.printer.module import print_module
from compiler.reference.evaluate import evaluate
from tests.support.graphs import reread
from tests.support.programs import compiled, function, refusal, stage_text

PARAMETERS = (
    'F: T.Buffer((4,), "float32"), H: T.Buffer((4,), "float16"), D: T.Buffer((4,), "float64"), '
    'U: T.Buffer((4,), "uint8"), L: T.Buffer((4,), "int64"), M: T.Buffer((4, 4), "int32")'
)
DOUBLE = function(
    'A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")', "for i in range(4):\n    B[i] = A[i] * 2"
)


@pytest.mark.parametrize(
    ("text", "dtype", "printed"),
    [
        ("U[0] + 1", "int32", 'T.Cast("int32", U[0]) + 1'),
        ("U[0] + T.uint8(1)", "uint8", "U[0] + T.uint8(1)"),
        ("H[0] * 0.5", "float32", 'T.Cast("float32", H[0]) * 0.5'),
        ("H[0] * 2", "float16", "H[0] * T.float16(2.0)"),
        ("D[0] + 0.1", "float64", "D[0] + 0.1"),
        ("L[0] - T.int64(3)", "int64", "L[0] - 3"),
        ("M[0, 0] + 5000000000", "int64", 'T.Cast("int64", M[0, 0]) + T.int64(5000000000)'),
        ("M[0, 0] * F[0]", "float32", 'T.Cast("float32", M[0, 0]) * F[0]'),
        ('T.cast(F[0], "int8")', "int8", 'T.Cast("int8", F[0])'),
        ('F[0].astype("int8")', "int8", 'T.Cast("int8", F[0])'),
        ("T.Div(M[0, 0], -7 // 2)", "int32", "T.truncdiv(M[0, 0], -4)"),
        ("F[0] - (F[1] - F[2])", "float32", "F[0] - (F[1] - F[2])"),
        ("0 <= M[0, 0] < 4", "bool", "0 <= M[0, 0] and M[0, 0] < 4"),
        ("(F[0] < 1) == (F[1] < 1)", "bool", "(F[0] < 1.0) == (F[1] < 1.0)"),
        ("F[0] if F[0] > 0 else -F[0]", "float32", "T.if_then_else(F[0] > 0.0, F[0], -F[0])"),
        ('T.max(F[0], T.min_value("float32"))', "float32", "T.max(F[0], -3.4028235e+38)"),
        ('F[0] + float("-inf")', "float32", 'F[0] + T.float32("-inf")'),
        ('T.call_pure_extern("float32", "expf", F[0])', "float32", "T.exp(F[0])"),
        ("F[1:3]", "float32x2", "F[1:3]"),
    ],
)
def test_types_and_their_plainest_spelling(text, dtype, printed):
    module = parse_module(function(PARAMETERS, f"x = {text}"))
    assert f"x: T.{dtype} = {printed}\n" in print_module(reread(module))


@pytest.mark.parametrize(
    ("body", "code", "line", "words"),
    [
        ("F[0] = (1", "syntax", 3, "never closed"),
        ("for i in range(4):\n    F[j] = 1", "undefined-name", 4, "`j`"),
        ("for i in range(4):\n    pass\nF[i] = 1", "undefined-name", 5, "`i`"),
        ("F[0] = T.sqrtt(F[1])", "undefined-name", 3, "T.sqrt"),
        ("F[0] = exp(F[1])", "undefined-name", 3, "T.exp"),
        ("M[0] = 1", "shape-mismatch", 3, "rank 2"),
        ("M[0, 0] = M[0, 1] / 2", "dtype-mismatch", 3, "//"),
        ("F[F[0]] = 1", "dtype-mismatch", 3, "index"),
        ("F[0] = T.exp(M[0, 0])", "dtype-mismatch", 3, "needs a float"),
        ("U[0] = T.uint8(300)", "dtype-mismatch", 3, "0 to 255"),
        ("F[0:2] = F[0:4]", "dtype-mismatch", 3, "lanes"),
        ("F[0] = F", "syntax", 3, "whole buffer"),
        ("F[0] == 1", "syntax", 3, "never used"),
        ("for i, j in T.grid(4):\n    pass", "syntax", 3, "names 2"),
        ('for i in T.thread_binding(4, thread="threadidx.x"):\n    pass', "undefined-name", 3, "threadIdx.x"),
        ("v = T.axis.spatial(4, 0)", "syntax", 3, "belongs to a block"),
        ("n = T.int32()\nfor i in range(n):\n    F[0] = 1", "undefined-name", 3, "Nothing gives `n`"),
        ("total = 0\nfor i in range(4):\n    total += F[i]", "dtype-mismatch", 5, "T.float32(0)"),
        ('X = T.alloc_buffer((4,), "float128")', "unsupported", 3, "float128"),
        ('X = T.alloc_buffer((4,), scope="wmma.matrix_a")', "unsupported", 3, "wmma.matrix_a"),
        ('T.call_extern("int32", "system", 0)', "unsupported", 3, "system"),
        ("T.ptx_wait_group(0)", "unsupported", 3, "T.ptx_wait_group"),
        ("F[0] = 9 ** 9 ** 9", "syntax", 3, "no value"),
        ("F[0] = " + "F[1] + " * 5000 + "1", "limit-exceeded", 3, "nesting depth limit of 500"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_gets_its_place_and_a_fix(body, code, line, words):
    error = refusal(function(PARAMETERS, body))
    assert (error.code, error.line) == (code, line)
    assert words in error.message + error.fix


def test_columns_count_characters_of_the_text_as_it_was_pasted():
    text = "".join(f"  {line}\n" for line in function(PARAMETERS, "größe = 1\nF[größe] = nothing").splitlines())
    error = refusal(text)
    assert text.splitlines()[error.line - 1][error.column - 1 : error.end_column - 1] == "nothing"


def test_nothing_is_executed(tmp_path):
    proof = tmp_path / "proof"
    attack = f'open("{proof}", "w")'
    assert compiled(f"{attack}\nN = {attack}\n{DOUBLE}\n{attack}").report.status == "ok"
    assert refusal(function(PARAMETERS, f"F[0] = {attack}")).code == "undefined-name"
    assert not proof.exists()


@pytest.mark.parametrize(
    "data",
    [
        DOUBLE.replace("\n", "\r\n").encode("utf-8-sig"),
        DOUBLE.encode("utf-16"),
        f"# café\n{DOUBLE}".encode("cp1252"),
        f"```python\n{DOUBLE}```".encode(),
        DOUBLE.replace('"', "\u201d").replace("    ", "\u00a0" * 4).encode(),
        DOUBLE.replace("    ", "\t").encode(),
        DOUBLE.replace("def", "\x1b[38;5;28mdef\x1b[39m").encode(),
        ("from tvm.script import tir as tx\n" + DOUBLE.replace("T.", "tx.")).encode(),
    ],
    ids=["windows", "utf-16", "cp1252", "fenced", "word-processor", "tabs", "terminal", "alias"],
)
def test_untidy_text_reads_the_same(data):
    assert stage_text(compiled(data), "Parse") == stage_text(compiled(DOUBLE), "Parse")


@pytest.mark.parametrize("data", [b"", b"x = 1", b"\x08\x00\x12onnx"])
def test_what_is_no_tvmscript_is_refused(data):
    assert refusal(data).code in ("syntax", "unsupported")


def test_the_entry_must_be_clear():
    two = DOUBLE.replace("main", "first") + DOUBLE.replace("main", "second")
    error = refusal(two)
    assert "`first`, `second`" in error.message
    assert compiled(two, **error.fix_options).report.status == "ok"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for i in range(3, -1, -2):\n    Y[i] = i + 10", [0, 11, 0, 13]),
        ("total = 0\nfor i in range(4):\n    total += i\n    Y[i] = total", [0, 1, 3, 6]),
        ("Y[0] = 1\nY[0], Y[1] = Y[1], Y[0]", [0, 1, 0, 0]),
        ("for i in range(4):\n    if i > 1:\n        i = i * 2\n    Y[i % 4] = Y[i % 4] + 1", [2, 1, 1, 0]),
        ("x = Y[0]\nY[0] = 5\nx = x + 1\nY[1] = x", [5, 1, 0, 0]),
    ],
)
def test_free_form_python_means_what_it_does_in_python(body, expected):
    module = reread(parse_module(function('Y: T.Buffer((4,), "int32")', body)))
    assert evaluate(module, {"Y": np.zeros(4, np.int32)})["Y"].tolist() == expected


def test_parameters_keep_names_that_are_also_namespaces():
    module = parse_module(function('I: T.Buffer((1,), "int32"), R: T.Buffer((1,), "int32")', "R[0] = I[0]"))
    assert [param.name for param in reread(module).functions["main"].params] == ["I", "R"]
