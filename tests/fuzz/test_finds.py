"""Inputs that once ended in `internal`, each made small."""

import re

import numpy as np
import pytest
from onnx import parser

from compiler.compile import compile_request
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from tests.support.jobs import DOUBLE, error_of
from tests.support.programs import compiled, function, machine, stage_text
from tests.support.pytorch_archives import archive, edited, inputs_and_outputs

VECTOR = 'A: T.Buffer((4,), "float32")'
HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
RELU = parser.parse_model(HEADER + "main (float[2] xyz) => (float[2] y) { y = Relu(xyz) }").SerializeToString()
NAME = "A" * 70_000


@pytest.mark.parametrize(
    ("program", "code", "line"),
    [
        (function(VECTOR, f"A[0] = T.float32({'9' * 400})"), "dtype-mismatch", 3),
        (function(VECTOR, r'A[0] = T.Cast("\ud800", 1)'), "unsupported", 3),
        (function(f'A: T.Buffer(({"1, " * 70}), "float32")', f"A[{'0, ' * 70}] = 1.0"), "limit-exceeded", 2),
        (function(f'{NAME}: T.Buffer((1,), "float32")', f"{NAME}[0] = 1.0"), "limit-exceeded", None),
        (RELU.replace(b"Relu", b"Re\xffu"), "unsupported", None),
    ],
    ids=["huge integer", "half a character", "rank 70", "long name", "operator that is not UTF-8"],
)
def test_it_is_refused_with_a_diagnostic_that_can_be_sent(program, code, line):
    report = compiled(program, prepare=True).report
    assert (error_of(report).code, error_of(report).line) == (code, line)
    assert report.model_dump_json()


@pytest.mark.parametrize(
    "program",
    [RELU.replace(b"xyz", b"x\xffz"), function(VECTOR, 'assert A[1] < 9.0, "\\ud800"\nA[0] = 1.0')],
    ids=["name that is not UTF-8", "half a character"],
)
def test_odd_text_does_not_stop_a_sound_program(program):
    compilation = compiled(program, prepare=True, target="llvm")
    assert compilation.bundle.to_bytes() and compilation.trace.model_dump_json()


def test_a_kernel_that_asks_for_packed_arguments():
    text = stage_text(compiled(DOUBLE), "MakePackedAPI")
    assert " * 2.0" in text
    error = error_of(compiled(text.replace(" * 2.0", " * T.arg_count()")).report)
    assert (error.code, "packed arguments" in error.message) == ("unsupported", True)


def test_a_trace_that_returns_a_string():
    def returning_text(code):
        return re.sub(rb"(?m)^    return .*\n(?=class |\Z)", b'    return "text"\n', code, count=1)

    data = edited(archive("products.pt"), ".py", returning_text)
    error = error_of(compiled(data, inputs_and_outputs("products")[0]).report)
    assert (error.code, "`str` as a model's output" in error.message) == ("unsupported", True)


def test_a_size_that_is_not_a_number():
    model = HEADER + "main (float[2] x, float[1] s) => (float[2] y) { y = Reshape(x, s) }"
    error = error_of(compiled(model, {"s": np.array([np.nan], "float32")}).report)
    assert (error.code, "is nan" in error.message) == ("bad-attribute", True)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', (): False, 'shape': (64,)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (64,",
        "{[]: 1}",
    ],
)
def test_a_damaged_array_header(header):
    array = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + bytes(256)
    report = compile_request(Run(Submission(DOUBLE.encode(), Options(), array)), machine()).report
    assert error_of(report).code == "bad-input"
