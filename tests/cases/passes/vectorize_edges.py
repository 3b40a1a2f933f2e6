# pass: VectorizeLoop
# A clamp gets a version for the lanes below it, a ragged call stays a vector, and a load that is made anyway is named.
@T.prim_func
def main(A: T.Buffer((14,), "float32"), B: T.Buffer((16,), "float32"), C: T.Buffer((16,), "float32"), D: T.Buffer((4,), "float32")):
    for i in range(4):
        for v in T.vectorized(4):
            B[i * 4 + v] = A[T.min(i * 4 + v, 13)]
    for i in range(7):
        for v in T.vectorized(2):
            if i * 2 + v < 13:
                C[i * 2 + v] = T.exp(A[i * 2 + v])
    for v in T.vectorized(4):
        D[v] = T.Select(A[v] > 0.0, A[v], A[v + 4])
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((14,), "float32"), B: T.Buffer((16,), "float32"), C: T.Buffer((16,), "float32"), D: T.Buffer((4,), "float32")):
        for i in range(4):
            if i * 4 + 3 <= 13:
                B[i * 4:i * 4 + 4] = A[i * 4:i * 4 + 4]
            else:
                B[i * 4:i * 4 + 4] = A[T.min(T.Ramp(i * 4, 1, 4), T.Broadcast(13, 4))]
        for i in range(7):
            if i * 2 + 1 < 13:
                C[i * 2:i * 2 + 2] = T.exp(A[i * 2:i * 2 + 2])
            else:
                lanes: T.float32x2 = T.exp(T.if_then_else(T.Ramp(i * 2, 1, 2) < T.Broadcast(13, 2), A[i * 2:i * 2 + 2], T.Broadcast(0.0, 2)))
                if i * 2 + 0 < 13:
                    C[i * 2 + 0] = T.Shuffle([lanes], [0])
                if i * 2 + 1 < 13:
                    C[i * 2 + 1] = T.Shuffle([lanes], [1])
        element: T.float32x4 = A[0:4]
        D[0:4] = T.Select(element > T.Broadcast(0.0, 4), element, A[4:8])
