# pass: Simplify
# Integers are simplified; floats are not, since an element may be infinite or NaN.
@T.prim_func
def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i, once in T.grid(4, 1):
        B[i + once * 4] = A[i] * 0.0 + (A[i] - A[i]) + 0.0
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        for i in range(4):
            B[i] = A[i] * 0.0 + (A[i] - A[i]) + 0.0
