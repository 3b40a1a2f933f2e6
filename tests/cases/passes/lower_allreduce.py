# pass: UnifyThreadBinding, LowerCrossThreadReduction, LowerOpaqueBlock, LowerThreadAllreduce
# Five threads, so the first round has one pair. Each row reduces on its own.
@T.prim_func
def main(A: T.Buffer((2, 5), "float32"), S: T.Buffer((2,), "float32")):
    for i in T.thread_binding(2, thread="threadIdx.y"):
        for k in T.thread_binding(5, thread="threadIdx.x"):
            with T.block("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    S[vi] = 0.0
                S[vi] = S[vi] + A[vi, vk]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((2, 5), "float32"), S: T.Buffer((2,), "float32")):
        threadIdx_y = T.launch_thread("threadIdx.y", 2)
        threadIdx_x = T.launch_thread("threadIdx.x", 5)
        partial = T.alloc_buffer((1,), "float32", scope="local")
        partial[0] = 0.0
        partial[0] = partial[0] + A[threadIdx_y, threadIdx_x]
        scratch = T.alloc_buffer((10,), "float32", scope="shared")
        scratch[threadIdx_y * 5 + threadIdx_x] = partial[0]
        T.tvm_storage_sync("shared")
        for round in range(3):
            stride: T.int32 = T.shift_right(4, round)
            if threadIdx_x < stride and threadIdx_x + stride < 5:
                scratch[threadIdx_y * 5 + threadIdx_x] = scratch[threadIdx_y * 5 + threadIdx_x] + scratch[threadIdx_y * 5 + threadIdx_x + stride]
            T.tvm_storage_sync("shared")
        total: T.float32 = scratch[threadIdx_y * 5]
        if threadIdx_x == 0:
            S[threadIdx_y] = total
