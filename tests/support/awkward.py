"""Awkward text, and programs that put it in each place where a user can. Every program doubles its input."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

X = np.arange(8, dtype="float32")

STRINGS = [
    "a\"b'c",
    "*/ int x; /*",
    "a\nb\r#error here",
    "ends in \\",
    "??/",
    "$(shell touch made) `touch made` ${X}",
    "%n%s%d{0}{x}",
    "../../outside",
    "/absolute",
    "a\0b",
    "a\u2028b\u202ec\x0c\x85",
    "größe 数 😀",
    "",
    " ",
    "9",
    "x" * 3000,
]

# What Python can spell, but means something in C, OpenCL, LLVM or an export.
IDENTIFIERS = [
    *("kernel", "float4", "int", "__global", "get_local_id", "main", "printf", "dot", "exp", "malloc", "NULL"),
    *("entry", "lowerlab_open", "model_constants", "MODEL_H", "count", "_", "__", "_1", "__LINE__", "defined"),
    *("größe", "数", "a·b", "x" * 3000),
]


def loops(function="f", a="A", b="B", i="i", temporary="t", size="n", block="block", message="message"):
    return f"""
@T.prim_func
def {function}(a_: T.handle, b_: T.handle):
    {size} = T.int32()
    {a} = T.match_buffer(a_, ({size},), "float32")
    {b} = T.match_buffer(b_, ({size},), "float32")
    assert {size} < 100, {message!r}
    {temporary} = T.alloc_buffer(({size},), "float32")
    for {i} in range({size}):
        with T.block({block!r}):
            v_ = T.axis.spatial({size}, {i})
            {temporary}[v_] = {a}[v_]
    for {i} in range({size}):
        {b}[{i}] = {temporary}[{i}] + {a}[{i}]
"""


def split(kernel="k", helper="h", a="A"):
    """A host and a kernel written by hand, so that the kernel's name is the user's."""
    return f"""
@I.ir_module
class Module:
    @T.prim_func
    def {kernel}({a}: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        T.func_attr({{"calling_conv": 2, "target": T.target("opencl")}})
        for i in T.thread_binding(8, thread="threadIdx.x"):
            B[i] = {a}[i] + {a}[i]

    @T.prim_func
    def {helper}(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        T.func_attr({{"target": T.target("llvm"), "device": "opencl"}})
        T.launch_kernel(Module.{kernel}, A, B, groups=(1,), group_size=(8,))

    @T.prim_func
    def start(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        T.func_attr({{"target": T.target("llvm"), "device": "opencl"}})
        Module.{helper}(A, B)
"""


def graph(constant="c", size="n"):
    return f"""
@I.ir_module
class Module:
    I.constant({constant!r}, [2.0], "float32")

    @R.function
    def main(x: R.Tensor(({size!r},), "float32")):
        return R.multiply(x, Module.constants[{constant!r}])
"""


def model(x="x", y="y", weight="w", between="t", node="node", size="n", name="graph"):
    nodes = [
        helper.make_node("MatMul", [x, weight], [between], name=node),
        helper.make_node("Relu", [between], [y]),
    ]
    values = [
        [helper.make_tensor_value_info(each, TensorProto.FLOAT, shape)] for each, shape in ((x, [size]), (y, None))
    ]
    weights = [numpy_helper.from_array(2 * np.eye(8, 9, dtype="float32"), weight)]
    made = helper.make_graph(nodes, name, *values, weights, doc_string=name)
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", 21)], producer_name=name).SerializeToString()


def relay(x="x", function="twice"):
    return f"""
def @{function}(%a: Tensor[(8), float32]) {{ add(%a, %a) }}
def @main(%{x}: Tensor[(8), float32]) {{ @{function}(%{x}) }}
"""
