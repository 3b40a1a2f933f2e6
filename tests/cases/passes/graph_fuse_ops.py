# pass: FuseOps
@I.ir_module
class Module:
    @T.prim_func
    def exp(x: T.Buffer((4,), "float32"), exp: T.Buffer((4,), "float32")):
        for i in range(4):
            with T.block("exp"):
                vi = T.axis.spatial(4, i)
                exp[vi] = T.exp(x[vi])

    @T.prim_func
    def sum(x: T.Buffer((4,), "float32"), sum: T.Buffer((), "float32")):
        for k in range(4):
            with T.block("sum"):
                vk = T.axis.reduce(4, k)
                with T.init():
                    sum[()] = 0.0
                sum[()] = sum[()] + x[vk]

    @R.function
    def main(x: R.Tensor((4,), "float32")) -> R.Tuple(R.Tensor((4,), "float32"), R.Tensor((), "float32")):
        with R.dataflow():
            shared = R.call_tir(Module.exp, (x,), out_sinfo=R.Tensor((4,), "float32"))
            lv = R.call_tir(Module.exp, (shared,), out_sinfo=R.Tensor((4,), "float32"))
            total = R.call_tir(Module.sum, (lv,), out_sinfo=R.Tensor((), "float32"))
            R.output(shared, total)
        return (shared, total)
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def exp(x: T.Buffer((4,), "float32"), exp: T.Buffer((4,), "float32")):
        for i in range(4):
            with T.block("exp"):
                vi = T.axis.spatial(4, i)
                exp[vi] = T.exp(x[vi])

    @T.prim_func
    def sum(x: T.Buffer((4,), "float32"), sum: T.Buffer((), "float32")):
        for k in range(4):
            with T.block("sum"):
                vk = T.axis.reduce(4, k)
                with T.init():
                    sum[()] = 0.0
                sum[()] = sum[()] + x[vk]

    @R.function(private=True)
    def fused_exp_sum(shared: R.Tensor((4,), "float32")) -> R.Tensor((), "float32"):
        R.func_attr({"Primitive": True})
        with R.dataflow():
            lv = R.call_tir(Module.exp, (shared,), out_sinfo=R.Tensor((4,), "float32"))
            total = R.call_tir(Module.sum, (lv,), out_sinfo=R.Tensor((), "float32"))
            R.output(total)
        return total

    @R.function
    def main(x: R.Tensor((4,), "float32")) -> R.Tuple(R.Tensor((4,), "float32"), R.Tensor((), "float32")):
        with R.dataflow():
            shared = R.call_tir(Module.exp, (x,), out_sinfo=R.Tensor((4,), "float32"))
            total: R.Tensor((), "float32") = Module.fused_exp_sum(shared)
            R.output(shared, total)
        return (shared, total)
