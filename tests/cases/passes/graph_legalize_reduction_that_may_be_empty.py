# pass: LegalizeOps
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2, "n"), "float32")):
        return R.sum(x, axis=[1])
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def sum(var_x: T.handle, sum: T.Buffer((2,), "float32")):
        n = T.int64()
        x = T.match_buffer(var_x, (2, n), "float32")
        for i in range(2):
            with T.block("sum_init"):
                vi = T.axis.spatial(2, i)
                sum[vi] = 0.0
            for k in range(n):
                with T.block("sum"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    sum[vi] = sum[vi] + x[vi, vk]

    @R.function
    def main(x: R.Tensor((2, "n"), "float32")) -> R.Tensor((2,), "float32"):
        n = T.int64()
        with R.dataflow():
            gv = R.call_tir(Module.sum, (x,), out_sinfo=R.Tensor((2,), "float32"))
            R.output(gv)
        return gv
