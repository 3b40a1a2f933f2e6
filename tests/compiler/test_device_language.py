"""The passes learn of the device language from their context, and a side keeps its stored spelling."""

from dataclasses import replace

import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.frontends.tvmscript.module import parse_module
from compiler.passes.pipeline import PASSES
from compiler.results.report import MemoryUse
from compiler.targets.opencl_c import OPENCL_C
from tests.support.graphs import new_context
from tests.support.mixed import MIXED
from tests.support.programs import function

OTHER = replace(
    OPENCL_C,
    platform="Toy",
    vector_widths=(2, 4),
    max_buffers=2,
    double_extension="toy_doubles",
    functions=frozenset(["main_kernel"]),
)
EIGHT_LANES = """
for i in T.thread_binding(1, thread="blockIdx.x"):
    for v in T.vectorized(8):
        A[v] = A[v] + A[v]
"""
THREE_INPUTS = """
@R.function
def main(x: R.Tensor((4,), "float32"), y: R.Tensor((4,), "float32"), z: R.Tensor((4,), "float32")):
    return R.add(R.add(x, y), z)
"""


def lowered(text, language):
    module, context = parse_module(text), replace(new_context(), language=language)
    for each in PASSES.values():
        module = each.run(module, context)
    return module, " ".join(context.remarks)


def kernel(dtype):
    return function(f'A: T.Buffer((8,), "{dtype}")', EIGHT_LANES)


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        (kernel("float32"), "vectors have 2 or 4 lanes"),
        (THREE_INPUTS, "more than 2 arguments"),
        (MIXED, "On Toy, temporaries take"),
    ],
    ids=["vectors", "arguments", "name"],
)
def test_a_pass_follows_the_language(text, remark):
    assert remark in lowered(text, OTHER)[1]
    assert remark not in lowered(text, OPENCL_C)[1]


def test_a_kernel_keeps_clear_of_the_names_of_the_language():
    assert list(lowered(kernel("float32"), OPENCL_C)[0].functions) == ["main", "main_kernel"]
    assert list(lowered(kernel("float32"), OTHER)[0].functions) == ["main", "fmain_kernel"]


def test_a_missing_extension_is_that_of_the_language():
    with pytest.raises(DiagnosticError, match="In Toy that needs the extension toy_doubles,"):
        lowered(kernel("float64"), OTHER)


@pytest.mark.parametrize(("side", "spelling"), [(Side.HOST, "llvm"), (Side.DEVICE, "opencl")])
def test_a_side_is_stored_and_shown_as_its_target(side, spelling):
    stored = MemoryUse(device=side, peak_bytes=1, peak_bytes_without_reuse=2).model_dump_json()
    assert f'"device":"{spelling}"' in stored
    assert MemoryUse.model_validate_json(stored).device is side
    assert f"{side}" == spelling
