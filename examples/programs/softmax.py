from tvm.script import tir as T


@T.prim_func
def main(
    X: T.Buffer((64, 100), "float32"),
    Y: T.Buffer((64, 100), "float32"),
):
    top = T.alloc_buffer((64,), "float32")
    total = T.alloc_buffer((64,), "float32")
    for i, k in T.grid(64, 100):
        with T.block("top"):
            r, c = T.axis.remap("SR", [i, k])
            with T.init():
                top[r] = T.min_value("float32")
            top[r] = T.max(top[r], X[r, c])
    for i, k in T.grid(64, 100):
        with T.block("total"):
            r, c = T.axis.remap("SR", [i, k])
            with T.init():
                total[r] = T.float32(0)
            total[r] += T.exp(X[r, c] - top[r])
    for i, j in T.grid(64, 100):
        with T.block("Y"):
            r, c = T.axis.remap("SS", [i, j])
            weight = T.exp(X[r, c] - top[r])
            Y[r, c] = weight / total[r]
