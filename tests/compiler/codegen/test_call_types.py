"""The three call types, the device context, and the checks of a packed function's arguments."""

import re
from contextlib import closing

import numpy as np
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.tvmscript.module import parse_module
from compiler.ir.printer.module import print_module
from compiler.reference.evaluate import run_evaluation
from compiler.reference.run import Evaluation
from compiler.runtime.jit import JitEntry, PackedArgument, pack
from compiler.runtime.services import Runtime
from compiler.targets.host_abi import MemoryKind
from tests.support.mixed import MIXED, mixed_answer
from tests.support.programs import checked_outputs, compiled, function, refusal, stage_text

CALL_TYPES = ["unpacked", "cpacked", "packed"]


def sample(rows):
    return {"x": np.linspace(-1, 1, rows * 6, dtype="float32").reshape(rows, 6)}


def signatures(call_type):
    llvm = compiled(MIXED, call_type=call_type).report.sources.llvm
    found = re.findall(r"^define .*@(?:host\.)?(\w+)\((.*)\)", llvm, re.MULTILINE)
    return {name: re.findall(r"%(\w+)", parameters) for name, parameters in found}, llvm


@pytest.mark.parametrize("call_type", CALL_TYPES)
def test_both_branches_run(call_type):
    for rows in (4, 5):
        outputs = checked_outputs(MIXED, sample(rows), call_type=call_type, disable_pass=["FuseOps"])
        np.testing.assert_allclose(outputs["0"], mixed_answer(**sample(rows)), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("call_type", ["cpacked", "packed"])
def test_every_stage_parses_back_and_means_the_same(call_type):
    compilation = compiled(MIXED, call_type=call_type, disable_pass=["FuseOps"])
    names = [each.name for each in compilation.report.passes if each.changed]
    for name in names[names.index("AOTLowerMain") :]:
        module = parse_module(text := stage_text(compilation, name))
        assert text.endswith(print_module(module) + compilation.trace.footer)
        result = run_evaluation(Evaluation(module), sample(4))["0"]
        np.testing.assert_allclose(result, mixed_answer(**sample(4)), rtol=1e-4, atol=1e-6)
    assert re.search(r"T\.tensor\(block\w*, \(n, 6\)\)", text)
    checked_outputs(text, sample(5))


def test_the_host_ir_differs():
    calls = {
        "unpacked": r"Module\.exp\(x, ",
        "cpacked": r"call_cpacked\(Module\.exp, ",
        "packed": r'call_packed\("exp", ',
    }
    for call_type in CALL_TYPES:
        text = stage_text(compiled(MIXED, call_type=call_type, disable_pass=["FuseOps"]), "AOTLowerMain")
        assert [name for name, call in calls.items() if re.search(call, text)] == [call_type]


def test_the_llvm_signatures_differ():
    (unpacked, _), (cpacked, direct), (packed, by_name) = map(signatures, CALL_TYPES)
    described = ["runtime", "arguments", "argument_count"]
    assert (unpacked["sin"][0], *unpacked["sin"][3:]) == ("runtime", "n")
    assert unpacked["negative"][3:] == ["n", "context"]
    assert unpacked["compute_symbolic_expr"] == ["runtime", "n", "result"]
    assert cpacked["sin"] == described
    assert cpacked["negative"] == [*described, "context"]
    assert cpacked["compute_symbolic_expr"] == [*described, "result"]
    assert packed["sin"] == packed["negative"] == [*described, "context", "result"]
    assert unpacked["main_packed"] == cpacked["main_packed"] == packed["main_packed"] == [*described, "context"]
    assert "call i32 @host.sin(" in direct and "@registry.find" not in direct
    assert "call i32 @host." not in by_name and "call ptr @registry.find(ptr @name.sin)" in by_name
    assert re.search(r"call i32 %sin\(.*, ptr null, ptr null\)", by_name)
    assert re.search(r"call i32 %negative\(.*, ptr %context, ptr null\)", by_name)


def test_only_functions_that_use_the_device_have_its_context():
    module = parse_module(stage_text(compiled(MIXED), "AOTLowerMain"))
    assert {each.name for each in module.loop_functions() if not each.context} == {"sin", "compute_symbolic_expr"}
    assert "context" not in stage_text(compiled(MIXED, target="llvm"), "MakePackedAPI")


@pytest.mark.parametrize("removed", [', context="opencl"', ', "device_context": "opencl"'])
def test_a_missing_context_is_refused(removed):
    found = refusal(stage_text(compiled(MIXED), "MakePackedAPI").replace(removed, ""))
    assert found.code == "calling-convention" and "device context" in found.message


def test_a_packed_callee_checks_what_it_is_given():
    text = stage_text(compiled(MIXED, call_type="cpacked", disable_pass=["FuseOps"]), "MakePackedAPI")
    wrong = text.replace("T.call_cpacked(Module.exp, x,", "T.call_cpacked(Module.exp, T.tensor(x, (n, 5)),")
    found = compiled(wrong, sample(4), prepare=True).report.diagnostics[0]
    assert found.code == "assertion-failed" and "x.shape[1] must be 6" in found.message


SCALE = function(
    'A: T.Buffer((4,), "float32"), gain: T.float32, B: T.Buffer((4,), "float32")',
    "for i in range(4):\n    B[i] = A[i] * gain",
)


@pytest.mark.parametrize(
    ("last", "memory", "complaint"),
    [
        (None, MemoryKind.HOST, "main takes 3 argument(s)"),
        (np.zeros(4, "int32"), MemoryKind.HOST, "B must be a float32 tensor"),
        (np.zeros((4, 1), "float32"), MemoryKind.HOST, "B must be a float32 tensor of rank 1"),
        (np.zeros(3, "float32"), MemoryKind.HOST, "B.shape[0] must be 4"),
        (np.zeros(4, "float32"), MemoryKind.DEVICE, "B must be a float32 tensor of rank 1 in host memory"),
    ],
)
def test_the_entry_names_a_wrong_argument(last, memory, complaint):
    data, gain = np.ones(4, "float32"), np.array(2, "float32")
    arguments = [
        PackedArgument.describe(data, data.ctypes.data, MemoryKind.HOST),
        PackedArgument.describe(gain, gain.ctypes.data, MemoryKind.HOST, scalar=True),
        *([] if last is None else [PackedArgument.describe(last, last.ctypes.data, memory)]),
    ]
    program = compiled(SCALE, prepare=True, target="llvm").bundle.program
    with closing(JitEntry(program)) as entry, pytest.raises(DiagnosticError) as stop:
        Runtime([], None).call(entry, pack(arguments))
    assert complaint in stop.value.diagnostic.message
    assert last is None or not last.any()
