from tvm.script import tir as T


@T.prim_func
def main(
    A: T.Buffer((64, 64), "float32"),
    B: T.Buffer((64, 64), "float32"),
):
    # A work-group moves one 8 by 8 tile, so that
    # it both reads and writes along rows.
    by = T.launch_thread("blockIdx.y", 8)
    bx = T.launch_thread("blockIdx.x", 8)
    tile = T.alloc_buffer((8, 8), scope="shared")
    ty = T.launch_thread("threadIdx.y", 8)
    tx = T.launch_thread("threadIdx.x", 8)
    tile[ty, tx] = A[by * 8 + ty, bx * 8 + tx]
    B[bx * 8 + ty, by * 8 + tx] = tile[tx, ty]
