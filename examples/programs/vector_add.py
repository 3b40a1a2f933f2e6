from tvm.script import tir as T


@T.prim_func
def main(
    A: T.Buffer((4096,), "float32"),
    B: T.Buffer((4096,), "float32"),
    C: T.Buffer((4096,), "float32"),
):
    for i in range(4096):
        with T.block("C"):
            vi = T.axis.spatial(4096, i)
            C[vi] = A[vi] + B[vi]
