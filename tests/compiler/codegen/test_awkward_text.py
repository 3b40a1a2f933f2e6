"""Whatever a user calls things, the result is right or a diagnostic, and the text is never taken for code."""

import io
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper

from compiler.results.project import unpack_project
from tests.support.awkward import IDENTIFIERS, STRINGS, X, graph, loops, model, relay, split
from tests.support.exports import make_test
from tests.support.programs import checked_outputs, compiled, function, refusal, run

ALL_AT_ONCE = "".join(text[:100] for text in STRINGS)
EIGHT = {"n": 8}


def shown(text):
    return ascii(text)[1:-1][:24]


def assert_doubles(text, name="A", **options):
    (output,) = checked_outputs(text, {name: X}, **options).values()
    np.testing.assert_array_equal(output[:8], 2 * X)


def assert_exports(folder, text, **options):
    unpack_project(compiled(text, export=True, **options).project, folder / "export")
    status, said = make_test(folder / "export")
    assert status == 0 and said.endswith("PASSED\n"), said
    assert [path.name for path in folder.iterdir()] == ["export"] and not list(folder.rglob("made"))


def difference(first, second):
    first_, second_, y = (helper.make_tensor_value_info(each, TensorProto.FLOAT, [8]) for each in (first, second, "y"))
    made = helper.make_graph([helper.make_node("Sub", [first, second], ["y"])], "graph", [first_, second_], [y])
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def test_names_that_opencl_has_or_cannot_spell():
    names = {"a": "MAX_WORK_DIM", "b": "kernel", "i": "get_local_id", "temporary": "数", "size": "__LINE__"}
    assert_doubles(loops(function="_1" + "x" * 3000, **names, block=ALL_AT_ONCE, message=ALL_AT_ONCE), "MAX_WORK_DIM")


@pytest.mark.parametrize("name", ["kernel", "float4", "dot", "exp", "__global", "floor_div_int", "x" * 201], ids=shown)
def test_a_kernel_with_one_of_opencls_own_names_is_refused_at_its_line(name):
    diagnostic = refusal(split(kernel=name), entry="start")
    assert (diagnostic.code, diagnostic.line) == ("unsupported", 5) and "_kernel" in diagnostic.fix


@pytest.mark.parametrize("names", [("ﬁ", "fi"), ("x²", "x2"), ("ｉｆ", "½")], ids=shown)  # noqa: RUF001
def test_a_models_names_that_python_would_read_alike_stay_apart(names):
    outputs = checked_outputs(difference(*names), dict(zip(names, (3 * X, X), strict=True)))
    np.testing.assert_array_equal(outputs["0"], 2 * X)


def test_a_models_names_reach_an_export_as_text(tmp_path):
    names = {place: ALL_AT_ONCE + place for place in ("x", "y", "weight", "between", "node", "size", "name")}
    assert_exports(tmp_path, model(**names), target="llvm")


def test_an_export_prints_a_failed_assertion_as_it_is(tmp_path):
    message = '%n%s */ "\\ $(touch made)\n??/'
    text = function('n: T.int32, B: T.Buffer((1,), "int32")', f"assert n < 100, {message!r}\nB[0] = n")
    unpack_project(compiled(text, {"n": np.int32(1)}, export=True, target="llvm").project, tmp_path)
    np.int32(200).tofile(tmp_path / "data/n.bin")
    status, said = make_test(tmp_path)
    assert status != 0 and message in said and not (tmp_path / "made").exists()


def test_many_names_that_c_spells_alike_get_short_file_names():
    parameters = ", ".join(f'{chr(0x4E00 + n)}: T.Buffer((1,), "int8")' for n in range(8))
    text = f"@T.prim_func\ndef main({parameters}):\n    一[0] = T.int8(1)\n"
    with zipfile.ZipFile(io.BytesIO(compiled(text, export=True, target="llvm").project)) as archive:
        assert {f"lowerlab-export/data/__{n}.bin" for n in range(1, 8)} <= set(archive.namelist())


@pytest.mark.parametrize("option", ["entry", "host", "target", "offload"])
def test_an_option_is_refused(option):
    for text in (ALL_AT_ONCE, f"llvm -mtriple=x86_64-{ALL_AT_ONCE}", 'llvm -mcpu=a"\\0Ab'):
        assert refusal(loops(), **{option: text}).code != "internal"


@pytest.mark.long
@pytest.mark.parametrize("name", IDENTIFIERS, ids=shown)
def test_each_identifier_in_each_place(tmp_path, name):
    """A driver's build takes a second, so some places are tried on the host alone."""
    assert_doubles(loops(function=name, a=name), name)
    for place in ("b", "i", "temporary", "size"):
        assert_doubles(loops(**{place: name}), target="llvm")
    assert_doubles(graph(constant=name, size=f"{name}1"), "x", target="llvm")
    if name.isascii():
        assert_doubles(relay(x=name, function=f"{name}1"), name, target="llvm")
    if compiled(split(kernel=name), entry="start").report.status == "ok":
        assert_doubles(split(kernel=name, helper=f"{name}1"), entry="start", call_type="packed")
    else:
        assert refusal(split(kernel=name), entry="start").code == "unsupported"
    assert_exports(tmp_path, loops(function=name, b=name), dim=EIGHT, target="llvm")


@pytest.mark.long
@pytest.mark.parametrize("text", STRINGS, ids=shown)
def test_each_string_in_each_place(tmp_path, text):
    assert_doubles(loops(block=text, message=text))
    (failure, *_) = run(loops(message=text), dim={"n": 200}).report.diagnostics
    assert failure.code == "assertion-failed"
    names = {place: text + place for place in ("y", "weight", "between")}
    assert_exports(tmp_path, model(x=text or "x", **names, node=text, size=text, name=text), target="llvm")
    for program in (graph(constant=text), graph(size=text)):
        report = run(program, target="llvm").report
        assert report.check.verdict == "matches" or report.diagnostics[0].code == "syntax"


@pytest.mark.long
def test_the_command_writes_only_the_files_that_it_names(tmp_path):
    work = tmp_path / "deep" / "work"
    work.mkdir(parents=True)
    names = {place: "../../" + ALL_AT_ONCE + place for place in ("x", "y", "weight", "between", "node", "size", "name")}
    (work / "$(touch made).onnx").write_bytes(model(**names))
    for command in (["run", "--outputs", "out.npz"], ["compile", "--dump", "dump"], ["export", "-o", "export"]):
        arguments = [sys.executable, "-m", "lowerlab", command[0], "$(touch made).onnx", *command[1:]]
        subprocess.run(arguments, cwd=work, check=True, capture_output=True)
    assert make_test(work / "export")[0] == 0
    assert list(np.load(work / "out.npz")) == ["0"]
    assert {path.name for path in work.iterdir()} == {"$(touch made).onnx", "out.npz", "dump", "export"}
    assert all(path.is_relative_to(work) for path in tmp_path.rglob("*") if path.is_file())
    assert all(re.fullmatch(r"[\w.-]+", path.name, re.ASCII) for path in work.glob("*/**/*"))
