# pass: NarrowDataType
# The second subscript is small, but its product is not.
@T.prim_func
def main(A: T.Buffer((7,), "float32"), B: T.Buffer((2, 8), "float32")):
    for i in range(T.int64(8)):
        B[0, i] = A[i * 3 % 7]
        B[1, i] = A[i * 1000000007 % 7]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((7,), "float32"), B: T.Buffer((2, 8), "float32")):
        for i in range(8):
            B[0, i] = A[i * 3 % 7]
            B[1, i] = A[T.Cast("int64", i) * 1000000007 % 7]
