"""Models in bfloat16, and models whose weights have 8 bits or 4, against ONNX Runtime and PyTorch."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from benchmarks.onnx_cases import load_cases
from benchmarks.onnx_nodes import run_case
from compiler.common.number_types import FLOAT8_TYPES
from compiler.execute import execute
from lowerlab.tensors import array_of, tensor_of
from tests.support.oracles import require_oracle
from tests.support.programs import checked_outputs, compiled, refusal

RANDOM = np.random.default_rng(0)
EDGES = np.float32([0, -0.0, 1e-9, 0.003, -1.06, 17, 247, 448, 470, -60000, 62000, 1e9, np.inf, -np.inf, np.nan])


def model(signature, body, opset=24, **weights):
    parsed = onnx.parser.parse_model(f'<ir_version: 11, opset_import: ["" : {opset}]> g {signature} {{ {body} }}')
    parsed.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return parsed.SerializeToString()


def by_runtime(data, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it would round `x` too
    return onnxruntime.InferenceSession(data, options).run(None, inputs)


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def run_and_weigh(data, inputs, **options):
    """The first output, and how many bytes of weights the compiled program is given."""
    compilation = compiled(data, inputs, prepare=True, **options)
    assert compilation.bundle, compilation.report.diagnostics
    execution = execute(compilation.bundle, compilation.report)
    assert execution.report.check.verdict == "matches", execution.report.diagnostics
    weights = [each for each in compilation.bundle.program.arguments if each.name not in inputs and not each.output]
    return execution.outputs["0"], sum(compilation.bundle.values[each.name].nbytes for each in weights)


@pytest.mark.parametrize(
    ("dtype", "shape", "target"),
    [
        ("int4", (64, 32), "opencl"),
        ("uint4", (37, 15), "llvm"),
        ("float8_e4m3fn", (64, 32), "opencl"),
        ("float8_e5m2", (37, 15), "llvm"),
        ("float4_e2m1fn", (37, 16), "llvm"),
    ],
)
def test_blocked_weights_stay_small(dtype, shape, target):
    (rows, columns), is_unsigned = shape, dtype == "uint4"
    w = RANDOM.integers(0 if is_unsigned else -6, 7, shape).astype(dtype)
    scale = RANDOM.uniform(0.5, 2, (-(-rows // 16), columns)).astype("float32")
    zero = RANDOM.integers(0, 8 if "int" in dtype else 1, scale.shape).astype(dtype)
    body = "real = DequantizeLinear<axis = 0, block_size = 16>(w, scale, zero)\n y = MatMul(x, real)"
    data = model(f"(float[3, {rows}] x) => (float[3, {columns}] y)", body, w=w, scale=scale, zero=zero)
    x = RANDOM.standard_normal((3, rows), "float32")
    y, weight_bytes = run_and_weigh(data, {"x": x}, target=target)
    real = (w.astype(float) - zero.astype(float).repeat(16, 0)[:rows]) * scale.repeat(16, 0)[:rows]
    np.testing.assert_allclose(y, x @ real, 1e-4, 1e-4)
    if "int" in dtype:  # it has no blocks of floats
        np.testing.assert_allclose(y, by_runtime(data, {"x": x})[0], 1e-4, 1e-4)
    assert weight_bytes <= w.size * (1 if "float8" in dtype else 0.5) + 2 * scale.nbytes + 1


@pytest.mark.parametrize("opset", [21, 24])
@pytest.mark.parametrize("saturate", [0, 1])
def test_a_cast_saturates_as_the_opset_says(opset, saturate):
    types = FLOAT8_TYPES[:4]
    body = "\n".join(f"{dtype} = Cast<to = {code_of(dtype)}, saturate = {saturate}>(x)" for dtype in types)
    outputs = ", ".join(f"{TensorProto.DataType.Name(code_of(dtype)).lower()}[N] {dtype}" for dtype in types)
    found = checked_outputs(model(f"(float[N] x) => ({outputs})", body, opset), {"x": EDGES}, target="llvm")
    for got, dtype in zip(found.values(), types, strict=True):
        with np.errstate(all="ignore"):
            wanted = (numpy_helper.saturate_cast(EDGES, got.dtype) if saturate else EDGES.astype(dtype)).astype(float)
        wanted[np.isinf(EDGES) & (opset < 24 and dtype.endswith("uz"))] = np.nan
        np.testing.assert_array_equal(got.astype(float), wanted)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_a_scale_is_rounded_to_a_power_of_two(mode):
    x = np.float32([0, 2.0**-127, 1.2 * 2.0**-127, 1.5 * 2.0**-127, 0.124, 1, 1.1, 1.5, 3.3e38, np.nan])
    data = model("(float[N] x) => (float8e8m0[N] y)", f'y = Cast<to = 24, round_mode = "{mode}">(x)')
    got = checked_outputs(data, {"x": x}, target="llvm")["0"]
    assert got.tobytes() == numpy_helper.to_float8e8m0(x, True, mode).tobytes()


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_quantizing_and_dequantizing_again(dtype):
    x = RANDOM.standard_normal((4, 50), "float32") * np.float32(10.0 ** RANDOM.integers(-2, 5, 50))
    weights = {"scale": np.float32([0.1, 0.5, 2, 3]), "zero": (np.arange(4) * ("int" in dtype)).astype(dtype)}
    body = "q = QuantizeLinear<axis = 0>(x, scale, zero)\n y = DequantizeLinear<axis = 0>(q, scale, zero)"
    data = model("(float[4, 50] x) => (float[4, 50] y)", body, **weights)
    np.testing.assert_array_equal(checked_outputs(data, {"x": x}, target="llvm")["0"], by_runtime(data, {"x": x})[0])


def test_every_node_test_of_these_types_passes():
    """The reference evaluates each imported graph. `python -m benchmarks.onnx_nodes --types narrow` compiles them."""
    outcomes = {case.name: run_case(case, None) for case in load_cases(narrow=True)}
    assert {name: each for name, each in outcomes.items() if each.verdict != "pass"} == {}
    assert len(outcomes) == 169, "the onnx package has other tests now: update the count, and the manual's figures"


def test_arithmetic_on_a_storage_type_names_its_node():
    error = refusal(model("(float8e4m3fn[2] x) => (float8e4m3fn[2] y)", "[twice] y = Add(x, x)"))
    assert "`twice`" in error.message and "float8_e4m3fn is a type for storing numbers" in error.message


@pytest.fixture
def torch():
    require_oracle("torch")
    import torch

    torch.manual_seed(0)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        yield torch


def archive_of(torch, module, args, form):
    from lowerlab.pytorch import saved

    return saved(torch.jit.trace(module, args) if form == "trace" else module, args)


@pytest.mark.parametrize(("form", "target"), [("export", "opencl"), ("trace", "llvm")])
def test_layers_in_bfloat16_match_pytorch(torch, form, target):
    nn = torch.nn
    image = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.SiLU(), nn.MaxPool2d(2), nn.Flatten(2)]
    module = nn.Sequential(*image, nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Softmax(-1)).bfloat16().eval()
    x = torch.randn(2, 3, 10, 10).bfloat16()
    got = checked_outputs(*archive_of(torch, module, (x,), form), target=target)["0"]
    torch.testing.assert_close(tensor_of(got), module(x))


@pytest.mark.parametrize("form", ["export", "trace"])
def test_pytorch_weights_of_8_bits_stay_small_and_its_casts_are_followed(torch, form):
    class Scaled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", torch.randn(32, 64).to(torch.float8_e4m3fn))

        def forward(self, x):
            return torch.nn.functional.linear(x, self.weight.to(x.dtype) * 0.25)

    class Narrowed(torch.nn.Module):
        def forward(self, x):
            return (*(x.to(getattr(torch, dtype)) for dtype in FLOAT8_TYPES), x.half() + x.bfloat16())

    module, x = Scaled(), torch.randn(4, 64).bfloat16()
    y, weight_bytes = run_and_weigh(*archive_of(torch, module, (x,), form), target="llvm")
    torch.testing.assert_close(tensor_of(y), module(x))
    assert weight_bytes == 32 * 64
    edges = torch.tensor(EDGES)
    outputs = checked_outputs(*archive_of(torch, Narrowed(), (edges,), form), target="llvm")
    for got, wanted in zip(outputs.values(), map(array_of, Narrowed()(edges)), strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(got.astype(float), wanted.astype(float))
