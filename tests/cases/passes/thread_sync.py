# pass: ThreadSync
# A work-item that reads only its own element needs no barrier. The others go outside the guard.
@T.prim_func
def main(A: T.Buffer((3, 8), "float32"), B: T.Buffer((3, 8), "float32")):
    tx = T.launch_thread("threadIdx.x", 8)
    tile = T.alloc_buffer((8,), scope="shared")
    own = T.alloc_buffer((8,), scope="shared")
    own[tx] = A[0, tx]
    B[0, tx] = own[tx]
    if tx < 6:
        for r in range(1, 3):
            tile[tx] = A[r, tx]
            B[r, tx] = tile[5 - tx]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((3, 8), "float32"), B: T.Buffer((3, 8), "float32")):
        tx = T.launch_thread("threadIdx.x", 8)
        tile = T.alloc_buffer((8,), "float32", scope="shared")
        own = T.alloc_buffer((8,), "float32", scope="shared")
        own[tx] = A[0, tx]
        B[0, tx] = own[tx]
        for r in range(1, 3):
            T.tvm_storage_sync("shared")
            if tx < 6:
                tile[tx] = A[r, tx]
            T.tvm_storage_sync("shared")
            if tx < 6:
                B[r, tx] = tile[5 - tx]
