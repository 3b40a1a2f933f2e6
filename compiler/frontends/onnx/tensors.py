"""ONNX's element types and stored tensors, as ours."""

from __future__ import annotations

from onnx import TensorProto, numpy_helper

from compiler.common.arrays import Array
from compiler.ir.dtype import SCALAR_TYPES, DType
from compiler.ir.origin import Origin, fault, unsupported

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)]
_NAMES = {name.upper(): name for name in ("float16", "bfloat16", "bool", *_INTEGERS)}
_NAMES |= {"FLOAT": "float32", "DOUBLE": "float64", "FLOAT4E2M1": "float4_e2m1fn", "FLOAT8E8M0": "float8_e8m0fnu"}
_NAMES |= {f"FLOAT8{name.upper()}": f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}

ELEMENT_TYPES: dict[int, DType] = {getattr(TensorProto, name): SCALAR_TYPES[ours] for name, ours in _NAMES.items()}


def element_type(code: int, origin: Origin, holder: str = "") -> DType:
    if code not in ELEMENT_TYPES:
        name = TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else f"number {code}"
        fix = "Export the model with bools, or with floats or integers of 4, 8, 16, 32 or 64 bits."
        raise unsupported(origin, f"the element type {name}" + f", which `{holder}` has" * bool(holder), fix)
    return ELEMENT_TYPES[code]


def read_tensor(tensor: TensorProto, origin: Origin) -> Array:
    element_type(tensor.data_type, origin, tensor.name)
    try:
        if min(tensor.dims, default=0) >= 0:
            return numpy_helper.to_array(tensor)
    except ValueError:
        pass
    message = f"The data of `{tensor.name}` does not fit its shape, {tuple(tensor.dims)}."
    raise fault(origin, "bad-model", message, "Export the model again.")
