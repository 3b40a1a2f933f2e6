"""Untidy text reads as the clean text does, and every place is the one that the user sees."""

import re
import textwrap

import numpy as np
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.common.text import text_of
from compiler.frontends.program import import_model, read_program, read_script
from compiler.ir.printer.module import print_module
from compiler.job.options import Options
from compiler.job.submission import Submission
from tests.support.programs import checked_outputs, compiled, refusal, run, stage_text

MODULE = """@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        for i in range(8):
            with T.block("B"):
                vi = T.axis.spatial(8, i)

                B[vi] = T.exp(A[vi])
"""
RELAY = """#[version = "0.0.5"]
def @main(%x: Tensor[(8), float32]) {
  %0 = cast(%x, dtype="float16");
  exp(%0)
}
"""
ONNX = """<ir_version: 8, opset_import: ["" : 17]>
g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
  s = Add(x, w)
  y = Exp(s)
}
"""
SCHEDULE = """(i,) = sch.get_loops(sch.get_block("B"))
outer, inner = sch.split(i, factors=[None, 4])
for loop, tag in [(outer, "blockIdx.x"), (inner, "threadIdx.x")]:
    sch.bind(loop, tag)
"""
# A mistake to put into each text, and where in the mistaken text its diagnostic points.
MISTAKES = {
    MODULE: ("A[vi]", "A[wrong]", "wrong"),
    RELAY: ("exp(%0)", "exp(%wrong)", "%wrong"),
    ONNX: ("(x, w)", "(x; w)", ";"),
    SCHEDULE: ("(loop, tag)", "(wrong, tag)", "wrong"),
}
FORMATS = {"tvmscript": MODULE, "relay": RELAY, "onnx": ONNX, "schedule": SCHEDULE}
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    f(\ntvm.error.TVMError: no (\n'


def prompted(text, first, others):
    return first + textwrap.indent(text, others, lambda line: True)[len(others) :]


def indented(text, margin="    "):
    return textwrap.indent(text, margin)


def fenced(text):
    return f"Hi all,\nthis one fails (I don't know why):\n\n```python\n{text}```\nwith\n```\n{TRACEBACK}```\nThanks!\n"


def curly(text):
    return re.sub('"(.*?)"', "\u201c\\1\u201d", text)


FORMS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0"),
    "indented": indented,
    "first line without its indentation": lambda text: indented(text, " " * 8).lstrip(),
    "fenced among prose": fenced,
    "only a closing fence": lambda text: f"{text}```\n",
    "fenced in a list": lambda text: "1. Run this:\n" + indented(f"```\n{text}```\n", "   ") + "2. See it fail.\n",
    "indented among prose": lambda text: f"Here is what I have:\n\n{indented(text)}\nAny idea?\n\n{TRACEBACK}",
    "quoted": lambda text: "You wrote:\n" + prompted(text, "> ", "> "),
    "prompts": lambda text: ">>> 1 + 1\n2\n" + prompted(text, ">>> ", "... ") + "...\n>>> tvm\n<module 'tvm'>\n",
    "ipython": lambda text: "In [9]: 2\nOut[9]: 2\n\n" + prompted(text, "In [10]: ", "    ...: "),
    "notebook": lambda text: f"In [1]:\n!pip list\nIn [2]:\n{text}",
    "printed at a prompt": lambda text: f">>> print(it)\n{text}>>> exit()\n",
    "curly quotes": curly,
    "all at once": lambda text: fenced(indented(prompted(curly(text), ">>> ", "... "), "\t")).replace("\n", "\r\n"),
}


def read(text, notes=None):
    submission, notes = Submission(text if isinstance(text, bytes) else text.encode()), [] if notes is None else notes
    model = import_model(submission, notes)
    return model.model.text if model else print_module(read_program(submission, notes))


def result(clean, text):
    return stage_text(compiled(MODULE, schedule=text), "ApplySchedule") if clean is SCHEDULE else read(text)


def error_in(text):
    with pytest.raises(DiagnosticError) as raised:
        read(text)
    return raised.value.diagnostic


def pointed_at(text, diagnostic):
    return text_of(text.encode()).split("\n")[diagnostic.line - 1][diagnostic.column - 1 :]


def notes_on(text):
    read(text, notes := [])
    return notes


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FORMATS)
def test_an_untidy_text_gives_the_same_result_and_the_right_place(name, form):
    clean = FORMATS[name]
    assert result(clean, FORMS[form](clean)) == result(clean, clean)
    right, wrong, culprit = MISTAKES[clean]
    text = FORMS[form](clean.replace(right, wrong))
    error = refusal(MODULE, schedule=text) if clean is SCHEDULE else error_in(text)
    assert pointed_at(text, error).startswith(culprit)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("clean", [MODULE, RELAY, ONNX], ids=["tvmscript", "relay", "onnx"])
def test_the_encoding_does_not_matter(clean, encoding):
    assert read(f"# café\n{clean}".encode(encoding)) == read(clean)
    assert notes_on(clean) == []


def test_a_character_may_lie_across_the_end_of_the_part_that_is_looked_at_first():
    assert read(f"{'#' * 2046}\N{GRINNING FACE}\n{MODULE}".encode("utf-16")) == read(MODULE)


def test_names_need_not_be_ascii():
    text = MODULE.replace("A", "größe").replace("vi", "行").replace("range(8):", "range(8):  # 循环 it\u2019s")
    assert checked_outputs(text)["B"].shape == (8,)
    wrong = text.replace("exp(größe[行])", "exp(größe[行] + wrong)")
    assert pointed_at(wrong, error_in(wrong)).startswith("wrong")
    assert compiled(RELAY.replace("float16", "float32").replace("%x", "%größe")).report.status == "ok"
    model = ONNX.replace("] x", "] größe").replace("(x,", "(größe,")
    assert checked_outputs(model, {"größe": np.float32([-1, -2])})["0"].tolist() == [1, 1]
    wrong = model.replace("e, w", "e; w")
    assert pointed_at(wrong, error_in(wrong)).startswith(";")


SCRIPTS = {
    "test function": (MODULE, "import tvm\n\ndef test_exp():\n{indented}\n    tvm.build(Module)\n\ntest_exp()\n"),
    "main guard": (MODULE, 'if __name__ == "__main__":\n{indented}\n    print(Module)\n'),
    "expected module": (MODULE, "{text}\ndef test_pass():\n{indented}\n    check(Module)\n"),
    "from_source": (MODULE, 'mod = tvm.script.from_source("""\n{indented}""")\n'),
    "shown again": (MODULE, "{typed}>>> Module.show()\n# from tvm.script import ir as I\n\n{text}"),
    "relay in a test": (RELAY, "def test_it():\n    mod = tvm.parser.parse(\n        '''{text}''')\n    run(mod)\n"),
    "relay on one line": (RELAY, ">>> mod.astext()\n{text!r}\n"),
    "relay shown again": (RELAY, '>>> mod = parse("""\n{continued}... """)\n>>> print(mod)\n{text}'),
    "onnx in a string": (ONNX, 'import onnx\nmodel = onnx.parser.parse_model("""\n{indented}""")\ncheck({{1: 2}})\n'),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_module_of_a_script_is_used(name):
    clean, script = SCRIPTS[name]
    forms = {"indented": indented(clean), "typed": prompted(clean, ">>> ", "... ")}
    text = script.format(text=clean, continued=indented(clean, "... "), **forms)
    assert read(text, notes := []) == read(clean)
    assert [(note.code, note.severity) for note in notes] == [("text-ignored", "note")]


def test_the_note_lists_what_was_ignored():
    script = f"import tvm\nN = 8\n{MODULE.replace('8', 'N')}\ndef test():\n    f()\n\nlib = tvm.build(Module)\n"
    (note,) = notes_on(script)
    assert (note.line, note.message.split("Ignored: ")[1]) == (13, "lines 13-16.")


@pytest.mark.parametrize(
    "script",
    ["N = 8\ndef make(N=8):\n{indented}\nmake(4)", "N = 8\nif small:\n    N = 4\n{text}", "N = 8\nN //= 2\n{text}"],
)
def test_a_size_that_only_running_would_tell_is_not_guessed(script):
    text = MODULE.replace("8", "N")
    assert "`N`, whose value only running" in error_in(script.format(text=text, indented=indented(text))).message


def test_a_test_function_s_constants_come_before_the_script_s():
    assert read(f"N = 4\ndef test():\n    N = 8\n{indented(MODULE.replace('8', 'N'))}") == read(MODULE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MODULE + MODULE.replace("Module", "Expected"), "second module"),
        (f"def test_a():\n{indented(MODULE)}def test_b():\n{indented(MODULE)}", "second module"),
        (f"Before:\n```\n{MODULE}```\nAfter:\n```\n{MODULE}```\n", "second module"),
        (f'a = """\n{MODULE}"""\nb = """\n{MODULE}"""\n', "second module"),
        (f'a = """\n{RELAY}"""\nb = """\n{RELAY}"""\n', "defined twice"),
        (ONNX + ONNX, "second model"),
    ],
    ids=["classes", "tests", "fences", "strings", "relay", "onnx"],
)
def test_two_modules_are_both_pointed_at(text, cause):
    error = error_in(text)
    assert cause in error.message
    assert error.related[0].line < error.line


def test_curly_quotes_are_named():
    (note,) = notes_on(curly(MODULE))
    assert (note.code, pointed_at(curly(MODULE), note)[:4]) == ("curly-quotes", "\u201cflo")
    assert notes_on(f"# the \u201cfast\u201d one\n{MODULE}") == []
    error = error_in(MODULE.replace('"B"', '"the \u201cB\u201d block"'))
    assert (error.line, "curly quotes" in error.message) == (6, True)


def test_tabs_among_spaces_are_read_where_only_one_width_makes_sense():
    assert read(MODULE.replace(" " * 16 + "B", "\t" * 4 + "B")) == read(MODULE)
    error = error_in(
        "@T.prim_func\ndef main(A: T.Buffer(8)):\n    A[0] = 0\n    for i in range(8):\n        A[i] = 1\n\tA[0] = 2"
    )
    assert (error.line, "whether a tab is 4 columns or 8" in error.message) == (6, True)


def test_no_line_of_a_function_is_taken_for_prose():
    for broken in ("B[vi] is T.exp A", "oops B"):
        assert error_in(fenced(MODULE + " " * 16 + broken + "\n")).line == 14
    assert error_in(MODULE.replace("\n\n", "\noops B\n")).line == 8


@pytest.mark.parametrize(
    ("script", "target", "host"),
    [
        ('target = "llvm"', "llvm", None),
        ('target, target_host = "opencl", "llvm -mcpu=haswell"', "opencl", "llvm -mcpu=haswell"),
        ('tvm.build(Module, target="llvm -num-cores 4")', "llvm -num-cores=4", None),
        ('tvm.build(Module, [a, b], "opencl", "c")', "opencl", "c"),
        ('tvm.build(s, args, "cuda")', "opencl", None),
        ('relay.build(mod, "opencl", "opencl")', "opencl", "opencl"),
        ('relax.build(mod, "llvm", params)', "llvm", None),
        ('relay.build(mod, "llvm", params=params)', "llvm", None),
        ('t = tvm.target.Target("opencl", host="llvm")\nrelax.build(Module, t)', "opencl", "llvm"),
        ('target = "cuda"\nhost = "opencl"\ntarget = Target(target, host)', "opencl", "opencl"),
        ('with tvm.target.Target("llvm"):\n    f(Module)', "llvm", None),
        ('tvm.compile(Module, Target({"kind": "llvm", "mcpu": "haswell"}))', "llvm -mcpu=haswell", None),
        ('target = tvm.target.cuda().with_host("llvm")', "opencl", "llvm"),
        ('target = "nvidia/geforce-rtx-3090"', "opencl", None),
        ('target = "opencl -host=opencl"', "opencl", "opencl"),
        ('def test():\n    tvm.build(Module, target=TARGET)\nTARGET = "llvm"', "llvm", None),
        ('def check(target):\n    tvm.build(Module, target=target)\ncheck(target="llvm")', "llvm", None),
        ('@tvm.testing.parametrize_targets("llvm")\ndef test(target):\n    tvm.build(Module, target)', "llvm", None),
        ('target = "cuda"\ntarget = "llvm"\ntarget_host = None', "llvm", None),
        ('target = "cuda"\ntvm.build(Module, target="llvm")', "llvm", None),
        ('for target in ["cuda", "metal"]:\n    tvm.build(Module, target=target)', "opencl", None),
        ('# target = "llvm"\nre.compile("a", flags)', None, None),
    ],
)
@pytest.mark.parametrize(
    "program", [MODULE, f'mod = parse("""\n{RELAY}""")\n', RELAY], ids=["script", "string", "bare"]
)
def test_literal_targets_are_found(program, script, target, host):
    found = read_script(Submission(f"{program}{script}\n".encode()), notes := [])
    assert {name: each.value for name, each in found.items()} == {
        name: value for name, value in (("target", target), ("host", host)) if value
    }
    assert [note.code for note in notes] == ["script-target"] * len(found)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('tvm.build(Module, target="llvm")\ntvm.build(Module, target="cuda")', "several targets: `llvm`, `cuda`"),
        ('target = "llvm"\nif on_gpu:\n    target = "cuda"', "several targets"),
        ('target = "llvm"\ntarget = "llvm -mtriple=%s" % arch\nbuild(Module, target)', "computes its target"),
        ('target = "hexagon"', "no target `hexagon`"),
    ],
)
def test_a_target_in_doubt_leaves_the_option_alone(script, cause):
    assert read_script(Submission(f"{MODULE}{script}".encode()), notes := []) == {}
    assert cause in notes[0].message


def test_an_option_that_is_no_default_comes_first():
    found = read_script(Submission(f'{MODULE}target = "cuda"'.encode(), Options(target="llvm")), notes := [])
    assert not found["target"].is_used
    assert "`llvm` comes first" in notes[0].message


@pytest.mark.parametrize("options", [{}, {"host": "cuda"}])
def test_a_pasted_opencl_host_gets_its_diagnostic_and_a_fix_that_works(options):
    text = fenced(f'{MODULE}target_host = "opencl"\ntvm.build(Module, target="opencl", target_host=target_host)\n')
    error = refusal(text, **options)
    assert error.code == "host-target-is-device"
    assert error.line is None if options else pointed_at(text, error) == '"opencl"'
    assert compiled(text, **options | error.fix_options).report.status == "ok"


def test_the_fix_for_a_script_s_foreign_host_works():
    text = f'{MODULE}target = Target("llvm", host="llvm -mtriple=riscv64-linux-gnu")'
    error = run(text).report.diagnostics[0]
    assert (error.code, error.line) == ("foreign-host", 10)
    assert checked_outputs(text, **error.fix_options)


def test_a_script_s_target_can_be_overruled_from_its_note():
    text = f'model = parse_model("""\n{ONNX}""")\ntvm.compile(from_onnx(model), target="llvm")'
    report = compiled(text).report
    (note,) = (each for each in report.diagnostics if each.code == "script-target")
    assert (report.target, note.line) == ("llvm", None)
    assert compiled(text, **note.fix_options).report.target == "opencl"
