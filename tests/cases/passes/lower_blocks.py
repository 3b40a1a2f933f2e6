# pass: LowerInitBlock, LowerOpaqueBlock, FlattenBuffer
# The predicate guards the init too.
@T.prim_func
def main(A: T.Buffer((3, 5), "float32"), S: T.Buffer((3,), "float32")):
    for i, k_0, k_1 in T.grid(3, 2, 4):
        with T.block("sum"):
            vi = T.axis.spatial(3, i)
            vk = T.axis.reduce(5, k_0 * 4 + k_1)
            T.where(k_0 * 4 + k_1 < 5)
            with T.init():
                S[vi] = 1.0
            S[vi] = S[vi] + A[vi, vk]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((3, 5), "float32"), S: T.Buffer((3,), "float32")):
        A_flat = T.decl_buffer((15,), "float32", data=A.data)
        for i, k_0, k_1 in T.grid(3, 2, 4):
            if k_0 * 4 + k_1 < 5:
                if k_0 * 4 + k_1 == 0:
                    S[i] = 1.0
                S[i] = S[i] + A_flat[i * 5 + (k_0 * 4 + k_1)]
