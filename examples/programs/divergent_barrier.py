from tvm.script import tir as T


@T.prim_func
def main(
    X: T.Buffer((64,), "float32"),
    Y: T.Buffer((32,), "float32"),
):
    tile = T.alloc_buffer((64,), scope="shared")
    tx = T.launch_thread("threadIdx.x", 64)
    tile[tx] = X[tx]
    if tx < 32:
        # To mend it, move this above the `if`.
        T.tvm_storage_sync("shared")
        Y[tx] = tile[tx] + tile[tx + 32]
