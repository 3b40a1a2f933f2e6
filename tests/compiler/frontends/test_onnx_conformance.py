"""ONNX's node tests, and the benchmark workloads against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from benchmarks.onnx_cases import load_cases
from benchmarks.onnx_nodes import Outcome, run_case
from examples import workloads
from tests.support.programs import checked_outputs

NAMES = """
    add_bcast argmax_keepdims_example_select_last_index attention_4d_causal bitshift_right_uint8 cast_FLOAT_to_FLOAT16
    clip_min_greater_than_max concat_3d_axis_negative_2 constantofshape_int_shape_zero conv_with_strides_padding
    cumsum_2d_axis_1 div_uint8 dropout_default_mask einsum_batch_matmul expand_dim_changed flatten_axis0
    gather_negative_indices gelu_tanh_1 gemm_all_attributes hardswish if layer_normalization_3d_axis1_epsilon loop11
    matmul_4d maxpool_2d_ceil mod_mixed_sign_int32 pow_types_int64_int64 prelu_broadcast
    range_float_type_positive_delta reduce_log_sum_exp_keepdims_random reduce_max_bool_inputs
    reshape_zero_and_negative_dim scan9_sum sce_mean shape_start_1 slice_neg_steps softmax_large_number
    split_2d_uneven_split_opset18 tile top_k where_example
"""
SAMPLE = NAMES.split()
NODE_TESTS = 1970
REFUSED = """
    bernoulli bernoulli_double bernoulli_double_expanded bernoulli_expanded bernoulli_seed bernoulli_seed_expanded
    image_decoder_decode_bmp_rgb image_decoder_decode_jpeg2k_rgb image_decoder_decode_jpeg_bgr
    image_decoder_decode_jpeg_grayscale image_decoder_decode_jpeg_rgb image_decoder_decode_png_rgb
    image_decoder_decode_pnm_rgb image_decoder_decode_tiff_rgb image_decoder_decode_webp_rgb
"""
SMALL = ("mlp", "lenet")


@pytest.fixture(scope="module")
def cases():
    return {case.name.removeprefix("test_"): case for case in load_cases()}


def test_a_sample_of_the_node_tests_passes(cases):
    """One test, so that the cases are generated once. Building kernels is slow, so only some run on OpenCL."""
    targets = {name: "llvm" if position % 8 else "opencl" for position, name in enumerate(SAMPLE)}
    assert {name: run_case(cases[name], targets[name]) for name in SAMPLE} == dict.fromkeys(SAMPLE, Outcome("pass"))
    assert run_case(cases["bernoulli"], "llvm").verdict == "unsupported"
    assert run_case(cases["gelu_tanh_2"]._replace(rtol=0, atol=0), None).verdict == "WRONG"


def test_every_node_test_passes_but_those_that_are_listed_as_refused(cases):
    """The reference evaluates each imported graph, since compiling them all takes many minutes."""
    outcomes, refused = {name: run_case(case, None) for name, case in cases.items()}, REFUSED.split()
    failed = {name: each for name, each in outcomes.items() if each.verdict != "pass"}
    wrong = [name for name, each in failed.items() if name not in refused or each.verdict != "unsupported"]
    assert not wrong, "\n".join(f"{name}: {failed[name]}" for name in wrong)
    assert not set(refused) - set(failed), "these are no longer refused: take them out of REFUSED"
    assert len(cases) == NODE_TESTS, "the onnx package has other tests now: update the count, and the manual's figures"


@pytest.mark.parametrize(
    "name", [name if name in SMALL else pytest.param(name, marks=pytest.mark.long) for name in workloads.WORKLOADS]
)
def test_a_workload_matches_onnx_runtime(name):
    data, random = workloads.build(name).SerializeToString(), np.random.default_rng(0)
    session = onnxruntime.InferenceSession(data)
    inputs = {each.name: random.standard_normal(each.shape, "float32") for each in session.get_inputs()}
    (expected,) = session.run(None, inputs)
    scale = np.abs(expected).max()
    np.testing.assert_allclose(checked_outputs(data, inputs)["0"], expected, 1e-4, 1e-5 * scale, strict=True)
