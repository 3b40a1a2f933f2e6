# pass: VectorizeLoop
# The second loop carries a dependence, so it stays serial whatever it is marked.
@T.prim_func
def main(A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float32")):
    for i in range(4):
        for v in T.vectorized(4):
            if i * 4 + v < 14:
                B[i * 4 + v] = A[i * 4 + v] * A[i] + A[v * 2]
    for v in T.vectorized(4):
        B[v + 1] = B[v] + 1.0
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float32")):
        for i in range(4):
            if i * 4 + 3 < 14:
                B[i * 4:i * 4 + 4] = A[i * 4:i * 4 + 4] * T.Broadcast(A[i], 4) + A[T.Ramp(0, 2, 4)]
            else:
                for v in range(4):
                    if i * 4 + v < 14:
                        B[i * 4 + v] = A[i * 4 + v] * A[i] + A[v * 2]
        for v in range(4):
            B[v + 1] = B[v] + 1.0
