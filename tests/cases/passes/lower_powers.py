# pass: LowerIntrin
@T.prim_func
def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i in range(4):
        B[i] = T.pow(A[i], 2.0) + T.pow(A[i], 3.0) + T.pow(A[i], 4.0)
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        for i in range(4):
            B[i] = A[i] * A[i] + A[i] * A[i] * A[i] + T.pow(A[i], 4.0)
