# pass: BindTarget, LiftWorkspaces
# Only the large buffer leaves the kernel.
@T.prim_func
def main(A: T.Buffer((4, 2000), "float32"), B: T.Buffer((4,), "float32")):
    tx = T.launch_thread("threadIdx.x", 4)
    large = T.alloc_buffer((2000,))
    small = T.alloc_buffer((1,))
    for k in range(2000):
        large[k] = A[tx, k]
    small[0] = large[1999 - tx]
    B[tx] = small[0]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((4, 2000), "float32"), B: T.Buffer((4,), "float32")):
        T.func_attr({"target": T.target("opencl", host="llvm")})
        large = T.alloc_buffer((8000,), "float32")
        tx = T.launch_thread("threadIdx.x", 4)
        small = T.alloc_buffer((1,), "float32")
        for k in range(2000):
            large[tx * 2000 + k] = A[tx, k]
        small[0] = large[tx * 2000 + (1999 - tx)]
        B[tx] = small[0]
