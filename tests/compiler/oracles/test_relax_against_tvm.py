"""Every Relax operator against real TVM, on drawn calls: the reference, the compiled code, and TVM's own print."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.ops.table import OPERATORS
from tests.compiler.oracles.relax_calls import GENERATORS, draw_call
from tests.compiler.oracles.relax_draws import assert_agree, compiled_outputs, reference_outputs
from tests.compiler.oracles.relax_tvm import Answer, Tvm
from tests.support.oracles import require_oracle

ONLY_OURS = ("expm1", "log1p", "log2", "log10", "bitcast", "logcumsumexp")  # PyTorch answers for these
MAXIMA = "max min nn.max_pool1d nn.max_pool2d nn.max_pool3d"


def _quotient_is_large(call):
    with np.errstate(all="ignore"):
        return not (np.abs(call.inputs["x0"].astype(float) / call.inputs["x1"]) < 20).all()


def _holds_its_limit(call):
    limits = np.finfo(call.dtype) if call.dtype.kind == "f" else np.iinfo(call.dtype)
    return call.holds(lambda x: x <= limits.min if call.operator == "argmax" else x >= limits.max)


def _orders_axes_differently(call):
    layouts = (call.attributes.get(name, "DHW"[-int(call.operator[-2]) :]) for name in ("data_layout", "kernel_layout"))
    return any(re.sub("[^DHW]", "", layout) not in "DHW" for layout in layouts)


def _has_smaller_indices(call):
    differences = np.subtract(call.inputs["x0"].shape, call.inputs["x1"].shape)
    return np.delete(differences, call.attributes.get("axis", 0)).any()


def _is_out_of_order(axes, call):
    return sorted(axes, key=lambda axis: axis % call.inputs["x0"].ndim) != axes


# The operators, the calls of them that TVM 0.27 gets wrong, and how. On those, our code is held only to our reference.
TVM_IS_WRONG = [
    (
        f"sign maximum minimum clip nn.relu nn.relu6 nn.selu nn.softplus argmax argmin topk sort argsort {MAXIMA}",
        lambda call: call.holds(np.isnan),
        "It compares, so whether a NaN survives depends on the order of the operands.",
    ),
    ("not_equal", lambda call: call.holds(np.isnan), "Against IEEE 754, it finds NaN not unequal to anything."),
    (MAXIMA, lambda call: call.holds(np.isinf), "It starts from a finite number, which then beats an infinite one."),
    ("argmax argmin", _holds_its_limit, "Where no element beats the number that it starts from, it answers -1."),
    (
        "floor_mod",
        lambda call: call.dtype.kind == "f" and (_quotient_is_large(call) or call.holds(np.isinf)),
        "It computes `a - floor(a / b) * b`, which loses every digit of the remainder to a large quotient.",
    ),
    (
        "sum prod matmul linear",
        lambda call: call.open_size == 0,
        "It leaves the result unwritten when a symbolic axis turns out empty.",
    ),
    (
        "nn.conv2d nn.conv3d",
        _orders_axes_differently,
        "Unlike its type rule, its kernel takes the spatial axes in order.",
    ),
    (
        "nn.layer_norm",
        lambda call: _is_out_of_order(call.args[3], call),
        "Its type rule orders the weights' axes as they are listed, and its kernel as the data has them.",
    ),
    (
        "nn.rms_norm",
        lambda call: call.dtype == "float64" or _is_out_of_order(call.attributes.get("axes", [-1]), call),
        "It rounds doubles to singles, and orders the weights' axes as in `nn.layer_norm`.",
    ),
    (
        "image.resize3d",
        lambda call: (
            call.attributes.get("cubic_exclude")
            or call.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        ),
        "It tests one axis's place against another's size, and forgets a depth that lies outside the crop.",
    ),
    (
        "nn.attention",
        lambda call: len(call.inputs["x0"]) > 1 and call.inputs["x0"].shape[2] != call.inputs["x1"].shape[2],
        "Its type rule allows fewer heads of keys than of queries, and its kernel then reads those of other batches.",
    ),
    (
        "scatter_elements",
        _has_smaller_indices,
        "It steps through the data by the sizes of the indices, which may be smaller.",
    ),
]

# Calls that TVM runs well, but prints with a type that we refuse.
PRINT_IS_REFUSED = [
    ("arange", lambda call, outputs: not outputs[0].size or call.args[2:] < [0], "It miscounts a falling range."),
    ("strided_slice", lambda call, outputs: call.open_size, "A symbolic length that is 0 may come out negative."),
    ("split", lambda call, outputs: len(outputs) == 1, "It types a single part as a tensor, not as a tuple."),
]


def listed(table, call, *more):
    return any(call.operator in names.split() and applies(call, *more) for names, applies, _ in table)


@pytest.fixture(scope="module")
def tvm():
    require_oracle("tvm")
    require_oracle("torch")
    tvm = Tvm()
    yield tvm
    tvm.close()


def ask_pytorch(call):
    import torch

    x = torch.from_numpy(call.inputs["x0"])
    if call.operator == "bitcast":
        return Answer([x.view(getattr(torch, call.args[1])).numpy()])
    if call.operator != "logcumsumexp":
        return Answer([getattr(torch, call.operator)(x.double()).to(x.dtype).numpy()])
    axis = call.attributes.get("axis")
    terms = (x.flatten() if axis is None else x.movedim(axis, 0)).double()
    if call.attributes.get("exclusive"):
        terms = torch.cat([torch.full_like(terms[:1], -torch.inf), terms[:-1]])
    return Answer([terms.logcumsumexp(0).movedim(0, axis or 0).to(x.dtype).numpy()])


def ask_onnx_to_unpack(call):
    x, code = call.inputs["x0"], onnx.helper.np_dtype_to_tensor_dtype(np.dtype(call.args[1]))
    stored = onnx.TensorProto(dims=[*x.shape[:-1], 2 * x.shape[-1]], data_type=code, raw_data=x.tobytes())
    return Answer([onnx.numpy_helper.to_array(stored)])


def ask(tvm, call):
    """The right outputs. TVM is asked in a way that avoids those of its faults that can be avoided."""
    if call.operator == "unpack":
        return ask_onnx_to_unpack(call)
    if call.operator in ONLY_OURS:
        return ask_pytorch(call)
    inputs = dict(call.inputs)
    if call.operator in ("nn.layer_norm", "nn.group_norm"):  # its kernels ignore these two attributes
        inputs["x1"] = inputs["x1"] if call.attributes.get("scale", True) else np.ones_like(inputs["x1"])
        inputs["x2"] = inputs["x2"] if call.attributes.get("center", True) else np.zeros_like(inputs["x2"])
    answer = tvm.run(call.text, inputs)
    if answer.outputs is None:
        return answer
    dtypes = [output.dtype for output in answer.outputs]
    if "avg_pool" in call.operator or call.operator == "nn.batch_norm":  # its kernels widen, against its type rules
        dtypes = [call.dtype] * len(dtypes)
    values = answer.outputs
    if "float16" in call.text and call.operator not in ("astype", "floor_divide", *MAXIMA.split()):
        # It rounds every step to float16, where a square or a total may overflow. Its singles give the true values.
        singles = {name: x.astype("float32") if x.dtype == "float16" else x for name, x in inputs.items()}
        values = tvm.run(call.text.replace("float16", "float32"), singles).outputs
    with np.errstate(over="ignore"):
        return answer._replace(outputs=values and [x.astype(dtype) for x, dtype in zip(values, dtypes, strict=True)])


def check(tvm, call, targets):
    """Returns whether the oracle had an answer."""
    answer = Answer() if listed(TVM_IS_WRONG, call) else ask(tvm, call)
    try:
        reference = reference_outputs(call.text, call.inputs)
    except DiagnosticError:
        if answer.outputs is None:
            return False
        if call.open_size is None:
            raise
        return check(tvm, replace(call, open_size=None), targets)  # we want proof that sizes agree; TVM trusts them
    if answer.outputs is not None:
        assert_agree(reference, answer.outputs)
        if answer.printed and not listed(PRINT_IS_REFUSED, call, reference):
            assert_agree(reference_outputs(answer.printed, call.inputs), answer.outputs)
    for target in targets:
        assert_agree(compiled_outputs(call.text, call.inputs, target), answer.outputs or reference)
    return answer.outputs is not None


def check_draws(tvm, operator, count, targets_of):
    answered = 0
    for seed in range(12 * count):
        call = draw_call(operator, seed)
        try:
            answered += check(tvm, call, targets_of(seed))
        except Exception as error:
            error.add_note(f"Seed {seed}:\n{call.text}")
            raise
        if answered == count:
            return
    pytest.fail(f"TVM ran only {answered} of the calls drawn.")


def test_every_operator_has_a_generator():
    """TVM has no steps of a selection. ONNX Runtime judges those, as parts of NonZero, TopK and NonMaxSuppression."""
    assert set(GENERATORS) == set(OPERATORS) - {"nonzero", "top_places", "vision.survivors"}


@pytest.mark.parametrize("operator", GENERATORS)
def test_a_few_calls(tvm, operator):
    has_attributes = len(OPERATORS[operator].inputs) < len(OPERATORS[operator].parameters)
    target = "llvm" if list(GENERATORS).index(operator) % 8 else "opencl"
    check_draws(tvm, operator, 5 if has_attributes else 2, lambda seed: [] if seed else [target])


@pytest.mark.long
@pytest.mark.parametrize("operator", GENERATORS)
def test_many_calls(tvm, operator):
    check_draws(tvm, operator, 60, lambda seed: ["llvm"] * (seed % 2) + ["opencl"] * (seed % 10 == 0))


@pytest.mark.parametrize("target", ["llvm", "opencl"])
@pytest.mark.parametrize(("operator", "wanted"), [("nn.gelu", -5.919526e-09), ("nn.gelu_tanh", -8.439647e-11)])
def test_gelu_keeps_its_digits_far_below_zero(operator, wanted, target):
    """TVM's does not, so these values are the formulas' in doubles."""
    call = replace(draw_call(operator, 0), inputs={"x0": np.float32([-6])}, open_size=None)
    np.testing.assert_allclose(compiled_outputs(call.text, call.inputs, target)[0], [wanted], rtol=1e-4)
