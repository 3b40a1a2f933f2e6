# pass: InlineFunctions
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), "float32"), y: R.Tensor(("n",), "float32")):
        p = Module.centre(x)
        q = Module.centre(y)
        return p, q
    @R.function
    def centre(t: R.Tensor(("a",), "float32")):
        return t - R.mean(t)
# ---- expect ----
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), "float32"), y: R.Tensor(("n",), "float32")) -> R.Tuple(R.Tensor((3,), "float32"), R.Tensor(("n",), "float32")):
        n = T.int64()
        with R.dataflow():
            lv: R.Tensor((), "float32") = R.mean(x)
            p = R.subtract(x, lv)
            lv_1: R.Tensor((), "float32") = R.mean(y)
            q = R.subtract(y, lv_1)
            R.output(p, q)
        return (p, q)

    @R.function
    def centre(t: R.Tensor(("a",), "float32")) -> R.Tensor(("a",), "float32"):
        a = T.int64()
        with R.dataflow():
            lv = R.mean(t)
            gv = R.subtract(t, lv)
            R.output(gv)
        return gv
