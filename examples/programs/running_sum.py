from tvm.script import tir as T


@T.prim_func
def main(
    X: T.Buffer((32, 128), "float32"),
    S: T.Buffer((32, 128), "float32"),
):
    for r, i in T.grid(32, 128):
        if i == 0:
            S[r, i] = X[r, i]
        else:
            # This reads what step i - 1 wrote.
            S[r, i] = S[r, i - 1] + X[r, i]
