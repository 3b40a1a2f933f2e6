# pass: CommonSubexprElim
# What reads memory is not shared, and neither is what appears once.
@T.prim_func
def main(A: T.Buffer((12,), "int32"), B: T.Buffer((12,), "int32")):
    for i in range(12):
        A[i] = i // 4 + (B[i] * 3 + 1)
        for k in range(2):
            B[i] = i // 4 + i % 4 + (B[i] * 3 + 1)
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((12,), "int32"), B: T.Buffer((12,), "int32")):
        for i in range(12):
            quot: T.int32 = i // 4
            A[i] = quot + (B[i] * 3 + 1)
            for k in range(2):
                B[i] = quot + i % 4 + (B[i] * 3 + 1)
