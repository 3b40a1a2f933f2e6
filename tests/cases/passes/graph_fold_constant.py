# pass: InferType, FoldConstant
@R.function
def main(x: R.Tensor((100, 2), "float32")):
    transposed = R.permute_dims(R.const([[1.0, 2.0], [3.0, 4.0]], "float32"))
    weight = R.multiply(transposed, R.const(0.5, "float32"))
    total = R.sum(weight)
    R.assert_op(total > 0.0, format="the weights are positive")
    large = R.broadcast_to(total, R.shape([100, 2]))
    placed: R.Tensor((2, 2), "float32", "llvm") = R.negative(weight)
    if total > 1.0:
        y = R.matmul(x, weight)
    else:
        y = R.negative(x)
    return R.add(y, large), placed
# ---- expect ----
@I.ir_module
class Module:
    I.constant("const", [[1.0, 2.0], [3.0, 4.0]], "float32")
    I.constant("weight", [[0.5, 1.5], [1.0, 2.0]], "float32")

    @R.function
    def main(x: R.Tensor((100, 2), "float32")) -> R.Tuple(R.Tensor((100, 2), "float32"), R.Tensor((2, 2), "float32", "llvm")):
        with R.dataflow():
            weight: R.Tensor((2, 2), "float32") = Module.constants["weight"]
            total: R.Tensor((), "float32") = R.const(5.0, "float32")
            large: R.Tensor((100, 2), "float32") = R.broadcast_to(total, R.shape([100, 2]))
            placed: R.Tensor((2, 2), "float32", "llvm") = R.negative(weight)
            y: R.Tensor((100, 2), "float32") = R.matmul(x, weight)
            lv: R.Tensor((100, 2), "float32") = R.add(y, large)
            R.output(placed, lv)
        return (lv, placed)
