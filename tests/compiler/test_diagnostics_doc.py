"""The manual explains every code in the source, and each of its examples does what the page says."""

import ast
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays
from compiler.common.diagnostic import DiagnosticError
from compiler.compile import compile_request
from compiler.execute import execute
from compiler.job.options import Options
from compiler.job.requests import request_for
from compiler.job.submission import Submission
from tests.support.programs import machine

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference/diagnostics.md").read_text(encoding="utf-8")
MARK = "# <- here"
NOT_THE_PROGRAMS_DOING = {"cancelled", "crashed", "device-failed", "driver-build-failed", "internal", "lost"}
NEED_A_BUG = {"wrong-result"}  # tests/compiler/reference/test_bisection.py plants some
NEED_AN_ARCHIVE = {"model-assumption"}  # a page cannot quote one; tests/compiler/frontends/pytorch has the example
NEED_A_SEARCH = {"nothing-to-tune"}  # tests/tasks/test_search_service.py has the examples
# tests/compiler/engines has examples of these.
NEED_AN_ENGINE = {"engine-error", "engine-accepted", "not-run", "not-given-to-tvm", "no-engine"}
# tests/compiler/replay and tests/tasks/test_script_sandbox.py have examples of these.
NEED_A_SCRIPT_RUN = {"earlier-result", "no-sandbox", "nothing-recorded", "older-script", "script-error"}
NEED_GPU_TOOLS = {"no-gpu-view", "would-not-launch"}  # tests/compiler/gpu_views has examples of these
NEED_AN_EDIT = {"bad-kernels"}  # tests/compiler/test_edited_kernels.py has the examples
NOT_COMPARED_WITH_TVM = {"device-ignored", "pass-required", "record-skipped", "specialised"}


@dataclass(frozen=True)
class Example:
    code: str
    files: dict[str, str]
    arguments: list[str]
    transcript: str
    section: str

    def submission(self, **changes):
        fields, words = {}, iter(self.arguments)
        for word in words:
            fields[word.removeprefix("--").replace("-", "_")] = True if word in ("--check", "--bisect") else next(words)
        for name in {"schedule", "records"} & fields.keys():
            fields[name] = self.files[fields[name]]
        inputs = self.inputs(fields.pop("inputs")) if "inputs" in fields else None
        return Submission(self.files["example.py"].encode(), Options(repeat=1, **fields | changes), inputs)

    def inputs(self, name):
        """An archive is shown as the call of `numpy.savez` that makes it."""
        if name in self.files:
            return self.files[name].encode()
        call = ast.parse(re.search(r"`(numpy.savez.*?)`", self.section)[1], mode="eval").body
        return pack_arrays({each.arg: np.array(ast.literal_eval(each.value)) for each in call.keywords})

    def marked_place(self):
        for pane, text in zip(("source", "schedule"), self.files.values(), strict=False):
            for number, line in enumerate(text.splitlines(), 1):
                if line.endswith(MARK):
                    return pane, number
        return "source", None


def read_examples():
    for code, section in re.findall(r"^### `([\w-]+)`\n(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL):
        texts = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
        if not texts:
            continue
        files = dict(zip(("example.py", "schedule.py"), texts, strict=False))
        ((command, transcript),) = re.findall(r"```console\n\$ lowerlab run example.py(.*?)\n(.*?)```", section, re.S)
        yield Example(code, files, shlex.split(command), transcript, section)


EXAMPLES = list(read_examples())
CODES = re.findall(r"^### `([\w-]+)`", PAGE, re.MULTILINE)


def diagnostics_of(submission, wanted):
    """Building kernels is slow, so the program runs only if compiling it does not give the wanted code."""
    try:
        compilation = compile_request(request_for(submission), machine(submission.options.device))
    except DiagnosticError as error:
        return [error.diagnostic]
    if compilation.bundle is None or any(each.code == wanted for each in compilation.report.diagnostics):
        return compilation.report.diagnostics
    return execute(compilation.bundle, compilation.report).report.diagnostics


def matches_quotation(said, quoted):
    """Lines may be wrapped anywhere, and `[...]` stands for words that depend on the machine."""
    parts = " ".join(quoted.split()).split("[...]")
    return re.fullmatch(".+".join(map(re.escape, parts)), said)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.code)
def test_an_example_does_what_the_page_says(example):
    diagnostics = diagnostics_of(example.submission(), example.code)
    assert [each.code for each in diagnostics] == [example.code], diagnostics
    (found,) = diagnostics
    assert (found.pane, found.line) == example.marked_place()
    assert found.fix
    said = f"{found.severity}[{found.code}]: {found.message} fix: {found.fix}"
    assert matches_quotation(said, example.transcript), f"The manual should quote:\n{said}"
    assert "\nTVM" in example.section or example.code in NOT_COMPARED_WITH_TVM
    if found.fix_options:
        remaining = diagnostics_of(example.submission(**found.fix_options), example.code)
        assert not {example.code, "internal"} & {each.code for each in remaining}, remaining


def positions_of_code(nodes):
    """For each function or class that takes a `code`, which argument that is."""
    positions = {}
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            candidates = [each for each in node.body if getattr(each, "name", None) == "__init__"]
        else:
            candidates = [node] if isinstance(node, ast.FunctionDef) and node.name != "__init__" else []
        for function in candidates:
            names = [each.arg for each in function.args.args if each.arg != "self"]
            if "code" in names:
                positions[node.name] = names.index("code")
    return positions


def values_given_as_code(node, positions):
    match node:
        case ast.keyword("code", value) | ast.Assign([ast.Name("code")], value):
            return [value]
        case ast.AnnAssign(ast.Name("code"), _, ast.expr() as value):
            return [value]
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments) if name in positions:
            return arguments[positions[name] :][:1]
    return []


def literals(value):
    match value:
        case ast.IfExp(_, one, other):
            return literals(one) | literals(other)
        case ast.Constant(str() as text) if re.fullmatch(r"[a-z][a-z0-9-]*", text):
            return {text}
    return set()


def codes_in_source():
    paths = [path for folder in ("compiler", "lowerlab", "tasks", "web") for path in (ROOT / folder).rglob("*.py")]
    paths.remove(ROOT / "compiler/codegen/llvm/writer.py")  # its `code` is LLVM IR
    texts = [path.read_text(encoding="utf-8") for path in paths]
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    positions = positions_of_code(nodes)
    return {code for node in nodes for value in values_given_as_code(node, positions) for code in literals(value)}


def test_the_page_has_exactly_the_codes_of_the_source():
    assert sorted(CODES) == sorted(codes_in_source())


def test_every_code_that_a_program_can_cause_has_an_example():
    without = NOT_THE_PROGRAMS_DOING | NEED_A_BUG | NEED_AN_ARCHIVE | NEED_A_SEARCH | NEED_AN_ENGINE | NEED_A_SCRIPT_RUN
    assert sorted(example.code for example in EXAMPLES) == sorted(set(CODES) - without - NEED_GPU_TOOLS - NEED_AN_EDIT)
