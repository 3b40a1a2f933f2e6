# pass: UnrollLoop
# Each copy has its own let. A very long loop stays one.
@T.prim_func
def main(A: T.Buffer((3,), "float32"), B: T.Buffer((3,), "float32")):
    for k in T.unroll(1, 3):
        x: T.float32 = A[k] * A[k - 1]
        B[k] = x + x
    for k in T.unroll(1000):
        B[0] = B[0] + A[k % 3]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((3,), "float32"), B: T.Buffer((3,), "float32")):
        x: T.float32 = A[1] * A[T.int32(1) - 1]
        B[1] = x + x
        x_1: T.float32 = A[2] * A[T.int32(2) - 1]
        B[2] = x_1 + x_1
        for k in range(1000):
            B[0] = B[0] + A[k % 3]
