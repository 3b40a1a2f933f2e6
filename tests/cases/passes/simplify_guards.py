# pass: Simplify
# A guard goes only if it is proved. `n + 1` and `m * 2` may wrap, so nothing is known of them.
@T.prim_func
def main(A: T.Buffer((4, 48), "int32"), n: T.int32, m: T.int32):
    for i, j in T.grid(6, 8):
        if i * 8 + j < 48:
            A[0, i * 8 + j] = 1
    for i, j in T.grid(6, 8):
        if i * 8 + j < 47:
            A[1, i * 8 + j] = 2
    for i, j in T.grid(6, 8):
        if i * 8 + j < 40:
            A[2, i * 8 + j] = 3
    for i in range(48):
        if n < n + 1:
            A[3, i] = m * 2 // 2
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((4, 48), "int32"), n: T.int32, m: T.int32):
        for i, j in T.grid(6, 8):
            A[0, i * 8 + j] = 1
        for i, j in T.grid(6, 8):
            if i * 8 + j < 47:
                A[1, i * 8 + j] = 2
        for i in range(6):
            if i < 5:
                for j in range(8):
                    A[2, i * 8 + j] = 3
        if n < n + 1:
            for i in range(48):
                A[3, i] = m * 2 // 2
