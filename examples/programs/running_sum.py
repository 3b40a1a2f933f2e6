from tvm.script import tir as T


@T.prim_func
def main(
    X: T.Buffer((32, 128), "float32"),
    S: T.Buffer((32, 128), "float32"),
):
    for row in range(32):
        S[row, 0] = X[row, 0]
        # Step i reads what step i - 1 wrote.
        for i in range(1, 128):
            S[row, i] = S[row, i - 1] + X[row, i]
