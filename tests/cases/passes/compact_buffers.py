# pass: PlanAndUpdateBufferAllocationLocation, CompactBufferAllocation
# `window` is refilled on each trip. `history` carries a value to the next, so it stays outside, whole.
@T.prim_func
def main(A: T.Buffer((34,), "float32"), B: T.Buffer((32,), "float32")):
    window = T.alloc_buffer((34,), scope="local")
    history = T.alloc_buffer((4,), scope="local")
    for t in range(4):
        for x in range(10):
            window[t * 8 + x] = A[t * 8 + x]
        history[t] = T.if_then_else(t > 0, history[t - 1], 0.0) + window[t * 8]
        for x in range(8):
            B[t * 8 + x] = window[t * 8 + x + 2] + history[t]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((34,), "float32"), B: T.Buffer((32,), "float32")):
        history = T.alloc_buffer((4,), "float32", scope="local")
        for t in range(4):
            window = T.alloc_buffer((10,), "float32", scope="local")
            for x in range(10):
                window[x] = A[t * 8 + x]
            history[t] = T.if_then_else(t > 0, history[t - 1], 0.0) + window[0]
            for x in range(8):
                B[t * 8 + x] = window[x + 2] + history[t]
