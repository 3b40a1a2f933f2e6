# pass: InjectVirtualThread
# The tile is filled once. The local buffer gets a slot for each virtual thread.
@T.prim_func
def main(A: T.Buffer((4,), "float32"), B: T.Buffer((8,), "float32")):
    tx = T.launch_thread("threadIdx.x", 4)
    for v in T.thread_binding(2, thread="vthread.x"):
        mine = T.alloc_buffer((1,), scope="local")
        tile = T.alloc_buffer((4,), scope="shared")
        mine[0] = T.Cast("float32", v)
        tile[tx] = A[tx]
        B[v * 4 + tx] = mine[0] + tile[3 - tx]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((4,), "float32"), B: T.Buffer((8,), "float32")):
        tx = T.launch_thread("threadIdx.x", 4)
        mine = T.alloc_buffer((2,), "float32", scope="local")
        tile = T.alloc_buffer((4,), "float32", scope="shared")
        for v in range(2):
            mine[v] = T.Cast("float32", v)
        tile[tx] = A[tx]
        for v in range(2):
            B[v * 4 + tx] = mine[v] + tile[3 - tx]
