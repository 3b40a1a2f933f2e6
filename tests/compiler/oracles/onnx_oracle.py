"""ONNX Runtime's answer to a drawn model. ONNX's own reference gives it only where the runtime has no kernel."""

import warnings
from functools import cache
from itertools import zip_longest

import numpy as np
import onnxruntime
from onnx import helper, shape_inference
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as native

from tests.support.importer_trials import Answer

_WIDER = {"float16": "float32", "float32": "float64"}
_REFUSALS = (native.Fail, native.InvalidArgument, native.InvalidGraph, native.RuntimeException)


class _NoKernel(Exception):
    pass


def oracle_answer(draw):
    """None if the oracle refuses the model."""
    if draw.unsettled:
        return None
    if draw.runtime_fault or not _is_in_runtime(draw.schema):
        return _answer(draw, _by_reference)
    try:
        return _answer(draw, _by_runtime) or _in_singles(draw)
    except _NoKernel:
        return _in_singles(draw) or _answer(draw, _by_reference)


@cache
def _is_in_runtime(schema):
    known = ((each.domain, each.name, each.since_version) for each in native.get_all_operator_schema())
    return (schema.domain, schema.name, schema.since_version) in known and not schema.deprecated


def _answer(draw, evaluator):
    if (outputs := evaluator(*draw.model())) is None:
        return None
    if draw.has_ties:
        return Answer(outputs, _by_reference(*draw.model()))
    try:
        wider = evaluator(*draw.model(_WIDER[draw.dtype])) if draw.dtype in _WIDER else None
    except _NoKernel:
        wider = None
    return Answer(outputs, wider)


def _in_singles(draw):
    """Many of the runtime's kernels take only float32."""
    try:
        outputs = _by_runtime(*draw.model("float32")) if draw.dtype in ("float16", "float64") else None
    except _NoKernel:
        return None
    return outputs and Answer(_in_declared_types(outputs, draw.model()[0], draw.dtype), None, "float32")


def _in_declared_types(outputs, model, float_type=None):
    """ONNX's own type inference says which, for the outputs that are plain tensors."""
    codes = [each.type.tensor_type.elem_type for each in shape_inference.infer_shapes(model).graph.output]
    with np.errstate(all="ignore"):
        return [
            each.astype(helper.tensor_dtype_to_np_dtype(code) if code else float_type or each.dtype)
            for each, code in zip_longest(outputs, codes)
        ]


def _by_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return _tensors(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs))
    except native.NotImplemented:
        raise _NoKernel from None
    except _REFUSALS:
        return None


def _by_reference(model, inputs):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            outputs = _tensors(ReferenceEvaluator(model).run(None, inputs))
        except Exception:  # it refuses with whatever NumPy raises
            return None
    return _in_declared_types(outputs, model)


def _tensors(values):
    """A sequence counts as its tensors, as it does among our outputs."""
    return [np.asarray(each) for value in values for each in (value if isinstance(value, list) else [value])]
