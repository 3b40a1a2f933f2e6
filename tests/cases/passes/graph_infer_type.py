# pass: InferType
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 6), "float32"), w: R.Tensor((6, 4), "float32")):
        y = R.matmul(x, w)
        return R.split(R.flatten(y), 2)[0]
# ---- expect ----
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 6), "float32"), w: R.Tensor((6, 4), "float32")) -> R.Tensor(("n * 2",), "float32"):
        n = T.int64()
        with R.dataflow():
            y: R.Tensor((n, 4), "float32") = R.matmul(x, w)
            lv: R.Tensor((n * 4,), "float32") = R.flatten(y)
            lv_1: R.Tuple(R.Tensor((n * 2,), "float32"), R.Tensor((n * 2,), "float32")) = R.split(lv, indices_or_sections=2)
            R.output(lv_1)
        return lv_1[0]
