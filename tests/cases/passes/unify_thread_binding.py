# pass: UnifyThreadBinding
# Two loops with one tag are one thread. The shorter is guarded.
@T.prim_func
def main(A: T.Buffer((2, 8), "float32"), B: T.Buffer((2, 6), "float32")):
    for b in T.thread_binding(2, thread="blockIdx.x"):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            A[b, t] = 1.0
        for u in T.thread_binding(6, thread="threadIdx.x"):
            B[b, u] = 2.0
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((2, 8), "float32"), B: T.Buffer((2, 6), "float32")):
        blockIdx_x = T.launch_thread("blockIdx.x", 2)
        threadIdx_x = T.launch_thread("threadIdx.x", 8)
        A[blockIdx_x, threadIdx_x] = 1.0
        if threadIdx_x < 6:
            B[blockIdx_x, threadIdx_x] = 2.0
