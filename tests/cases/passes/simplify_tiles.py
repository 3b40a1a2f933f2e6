# pass: Simplify
# Rows 3 and 4 and the second `min` are near misses: they keep a division, their digits or their clamp.
@T.prim_func
def main(A: T.Buffer((64,), "float32"), B: T.Buffer((6, 32), "float32")):
    for i, j in T.grid(8, 4):
        B[0, i * 4 + j] = A[(i * 4 + j) // 4]
        B[1, i * 4 + j] = A[(i * 4 + j) % 4]
        B[2, i * 4 + j] = A[(i * 4 + j) // 3 * 3 + (i * 4 + j) % 3]
        B[3, i * 4 + j] = A[(i * 3 + j) // 3]
        B[4, i * 4 + j] = A[(i * 4 + j) // 3 * 4 + (i * 4 + j) % 3]
        B[5, i * 4 + j] = A[T.min(i * 4 + j, 31) + T.min(i, 6)]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((64,), "float32"), B: T.Buffer((6, 32), "float32")):
        for i, j in T.grid(8, 4):
            B[0, i * 4 + j] = A[i]
            B[1, i * 4 + j] = A[j]
            B[2, i * 4 + j] = A[i * 4 + j]
            B[3, i * 4 + j] = A[i + j // 3]
            B[4, i * 4 + j] = A[(i * 4 + j) // 3 * 4 + (i * 4 + j) % 3]
            B[5, i * 4 + j] = A[i * 4 + j + T.min(i, 6)]
