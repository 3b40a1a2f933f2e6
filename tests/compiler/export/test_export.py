"""Exported projects, built with the system's C compiler and run."""

import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from compiler.results.project import may_hold_export, pack_project, unpack_project
from tests.support.exports import make_test
from tests.support.mixed import MIXED, mixed_answer
from tests.support.programs import checked_outputs, compiled, function, run

AARCH64 = "llvm -mtriple=aarch64-linux-gnu"
X = np.linspace(-1, 1, 24, dtype="float32").reshape(4, 6)

AWKWARD = """
@T.prim_func
def main(a: T.handle, gain: T.float16, flag: T.bool, none: T.Buffer((0, 3), "int8"), h: T.handle,
         total: T.Buffer((), "int64"), nothing: T.Buffer((0,), "float32")):
    n = T.int64()
    A = T.match_buffer(a, (n,), "float64")
    H = T.match_buffer(h, (n,), "float16")
    for i in range(n):
        H[i] = T.Select(flag, T.Cast("float16", A[i]) * gain, gain)
    total[()] = total[()] + n
    for i in range(0):
        nothing[i] = T.Cast("float32", none[i, 0])
"""


def export(folder, text, inputs=None, **options):
    compilation = compiled(text, inputs, export=True, **options)
    assert compilation.project, compilation.report.diagnostics
    unpack_project(compilation.project, folder)


def change(path, dtype, position, value):
    elements = np.fromfile(path, dtype)
    elements[position] = value(elements[position])
    elements.tofile(path)


def test_a_model_on_both_sides_passes_until_an_answer_or_a_kernel_is_wrong(tmp_path):
    export(tmp_path, MIXED, {"x": X}, call_type="packed")
    expected = tmp_path / "data/y.expected.bin"
    np.testing.assert_allclose(np.fromfile(expected, "float32"), mixed_answer(X).ravel(), rtol=1e-4)
    assert [np.fromfile(each, "float32").tolist() for each in tmp_path.glob("constants/*")] == [[1, 2, 3, 4, 5, 6]]
    assert make_test(tmp_path) == (0, "y: all 24 elements are right\nPASSED\n")

    right = expected.read_bytes()
    for wrong in (lambda value: value + 0.001, lambda value: np.nan):
        change(expected, "float32", 7, wrong)
        status, said = make_test(tmp_path)
        assert status != 0 and "y: element 7 is" in said and "WRONG in 1 of 24" in said
    expected.write_bytes(right)
    kernels = tmp_path / "kernels.cl"
    kernels.write_text(kernels.read_text().replace("tanh(", "sinh("))
    status, said = make_test(tmp_path)
    assert status != 0 and "WRONG" in said


def test_the_manual_shows_how_to_call_it_with_any_size(tmp_path):
    export(tmp_path, MIXED, {"x": X})
    assert make_test(tmp_path)[0] == 0
    manual = (Path(__file__).parents[3] / "docs/guide/export.md").read_text()
    main = """#include <stdio.h>
    int main(void) { float x[18] = {0}, y[18] = {0}; return infer(3, x, y) || fwrite(y, 4, 18, stdout) != 18; }"""
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1] + main)
    subprocess.run(["cc", "main.c", "runtime.c", "opencl.c", "host.o", "-lOpenCL", "-lm"], cwd=tmp_path, check=True)
    got = np.frombuffer(subprocess.check_output([tmp_path / "a.out"], cwd=tmp_path), "float32")
    np.testing.assert_allclose(got, mixed_answer(np.zeros((3, 6))).ravel(), rtol=1e-4)


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_halves_scalars_and_empty_tensors(tmp_path, target):
    export(tmp_path, AWKWARD, {"flag": np.bool_(True), "total": np.int64(2**60)}, target=target, dim={"n": 5})
    status, said = make_test(tmp_path)
    assert status == 0 and "H: all 5 elements" in said and "nothing: all 0 elements" in said
    assert ("OpenCL" in (tmp_path / "Makefile").read_text()) == (target == "opencl")
    change(tmp_path / "data/total.expected.bin", "int64", 0, lambda value: value + 1)
    change(tmp_path / "data/H.expected.bin", "float16", 2, lambda value: value + 1)
    status, said = make_test(tmp_path)
    assert status != 0 and "total: WRONG" in said and "H: WRONG in 1 of 5" in said


def test_an_output_whose_stores_are_dead_is_still_checked():
    outputs = checked_outputs(AWKWARD, target="llvm")
    assert list(outputs) == ["H", "total", "nothing"]


def test_an_output_with_no_right_answer_does_not_pass(tmp_path):
    export(
        tmp_path,
        function('A: T.Buffer((1,), "int32")', 'B = T.alloc_buffer((1,), "int32")\nA[0] = B[0]'),
        target="llvm",
    )
    status, said = make_test(tmp_path)
    assert status != 0 and "A: NOT CHECKED" in said


def test_a_foreign_host_is_shown_and_exported_but_not_run(tmp_path):
    report = run(MIXED, host=AARCH64).report
    assert "foreign-host" in [each.code for each in report.diagnostics]
    assert re.search(r"\bstp\s+x", report.sources.assembly)
    export(tmp_path, MIXED, host=AARCH64)
    code = (tmp_path / "host.o").read_bytes()
    assert code[:4] == b"\x7fELF" and struct.unpack_from("<H", code, 18) == (183,)  # EM_AARCH64


def test_data_is_in_the_byte_order_of_the_host(tmp_path):
    export(tmp_path, MIXED, {"x": X}, host="llvm -mtriple=powerpc64-linux-gnu")
    assert np.array_equal(np.fromfile(tmp_path / "data/x.bin", ">f4"), X.ravel())


def test_an_export_replaces_only_an_earlier_one(tmp_path):
    assert may_hold_export(tmp_path) and may_hold_export(tmp_path / "new")
    (tmp_path / "mine.c").write_text("mine")
    assert not may_hold_export(tmp_path)
    unpack_project(pack_project({"data/old.bin": b"", "host.o": b"old"}), tmp_path)
    assert may_hold_export(tmp_path)
    unpack_project(pack_project({"host.o": b"new"}), tmp_path)
    assert {each.name: each.read_bytes() for each in tmp_path.rglob("[!.]*.*")} == {"mine.c": b"mine", "host.o": b"new"}
    with pytest.raises(PermissionError):
        unpack_project(pack_project({"../beside": b""}), tmp_path / "inner")
