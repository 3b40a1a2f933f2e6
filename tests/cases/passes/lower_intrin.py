# pass: LowerIntrin
# `i - 3` can be negative, so its remainder must stay the floor kind.
@T.prim_func
def main(A: T.Buffer((8,), "float32"), B: T.Buffer((2, 8), "float32")):
    for i in range(8):
        B[0, i] = T.sigmoid(A[i // 2])
        B[1, i] = A[(i - 3) % 8]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((8,), "float32"), B: T.Buffer((2, 8), "float32")):
        for i in range(8):
            B[0, i] = 1.0 / (1.0 + T.exp(-A[T.truncdiv(i, 2)]))
            B[1, i] = A[(i - 3) % 8]
