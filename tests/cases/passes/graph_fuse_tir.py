# pass: FuseTIR
@I.ir_module
class Module:
    @T.prim_func
    def matmul(var_x1: T.handle, x2: T.Buffer((3, 2), "float32"), var_matmul: T.handle):
        n = T.int64()
        x1 = T.match_buffer(var_x1, (n, 3), "float32")
        matmul = T.match_buffer(var_matmul, (n, 2), "float32")
        for i0, i1, k in T.grid(n, 2, 3):
            with T.block("matmul"):
                vi0, vi1, vk = T.axis.remap("SSR", [i0, i1, k])
                with T.init():
                    matmul[vi0, vi1] = 0.0
                matmul[vi0, vi1] = matmul[vi0, vi1] + x1[vi0, vk] * x2[vk, vi1]

    @T.prim_func
    def relu(var_x: T.handle, var_relu: T.handle):
        n = T.int64()
        x = T.match_buffer(var_x, (n, 2), "float32")
        relu = T.match_buffer(var_relu, (n, 2), "float32")
        for i0, i1 in T.grid(n, 2):
            with T.block("relu"):
                vi0, vi1 = T.axis.remap("SS", [i0, i1])
                relu[vi0, vi1] = T.max(x[vi0, vi1], 0.0)

    @R.function(private=True)
    def fused_matmul_relu(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3, 2), "float32")) -> R.Tensor(("n", 2), "float32"):
        n = T.int64()
        R.func_attr({"Primitive": True})
        with R.dataflow():
            y = R.call_tir(Module.matmul, (x, w), out_sinfo=R.Tensor((n, 2), "float32"))
            gv = R.call_tir(Module.relu, (y,), out_sinfo=R.Tensor((n, 2), "float32"))
            R.output(gv)
        return gv

    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3, 2), "float32")) -> R.Tensor(("n", 2), "float32"):
        n = T.int64()
        with R.dataflow():
            gv: R.Tensor((n, 2), "float32") = Module.fused_matmul_relu(x, w)
            R.output(gv)
        return gv
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def fused_matmul_relu(var_x: T.handle, w: T.Buffer((3, 2), "float32"), var_gv: T.handle):
        n = T.int64()
        x = T.match_buffer(var_x, (n, 3), "float32")
        gv = T.match_buffer(var_gv, (n, 2), "float32")
        y = T.alloc_buffer((n, 2), "float32")
        for i0, i1, k in T.grid(n, 2, 3):
            with T.block("matmul"):
                vi0, vi1, vk = T.axis.remap("SSR", [i0, i1, k])
                with T.init():
                    y[vi0, vi1] = 0.0
                y[vi0, vi1] = y[vi0, vi1] + x[vi0, vk] * w[vk, vi1]
        for i0, i1 in T.grid(n, 2):
            with T.block("relu"):
                vi0, vi1 = T.axis.remap("SS", [i0, i1])
                gv[vi0, vi1] = T.max(y[vi0, vi1], 0.0)

    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3, 2), "float32")) -> R.Tensor(("n", 2), "float32"):
        n = T.int64()
        with R.dataflow():
            gv = R.call_tir(Module.fused_matmul_relu, (x, w), out_sinfo=R.Tensor((n, 2), "float32"))
            R.output(gv)
        return gv
