from tvm.script import tir as T


@T.prim_func
def main(
    A: T.Buffer((256, 256), "float32"),
    B: T.Buffer((256, 256), "float32"),
    C: T.Buffer((256, 256), "float32"),
):
    for i, j, k in T.grid(256, 256, 256):
        with T.block("C"):
            vi = T.axis.spatial(256, i)
            vj = T.axis.spatial(256, j)
            vk = T.axis.reduce(256, k)
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] += A[vi, vk] * B[vk, vj]
