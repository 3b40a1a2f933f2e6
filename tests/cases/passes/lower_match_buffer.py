# pass: LowerMatchBuffer
# A window with a dropped axis, and a second shape over a temporary.
@T.prim_func
def main(A: T.Buffer((2, 6, 4), "float32")):
    for t in range(2):
        with T.block("tile"):
            vt = T.axis.spatial(2, t)
            tile = T.match_buffer(A[1, vt * 3:vt * 3 + 3, 0:4], (3, 4))
            room = T.alloc_buffer((12,))
            grid = T.decl_buffer((3, 4), data=room.data)
            for r, c in T.grid(3, 4):
                grid[r, c] = tile[r, c] + 1.0
            for r, c in T.grid(3, 4):
                tile[r, c] = room[11 - r * 4 - c]
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((2, 6, 4), "float32")):
        for t in range(2):
            with T.block("tile"):
                vt = T.axis.spatial(2, t)
                room = T.alloc_buffer((12,), "float32")
                for r, c in T.grid(3, 4):
                    room[r * 4 + c] = A[1, vt * 3 + r, c] + 1.0
                for r, c in T.grid(3, 4):
                    A[1, vt * 3 + r, c] = room[11 - r * 4 - c]
