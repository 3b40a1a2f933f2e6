# pass: AOTLowerMain
@I.ir_module
class Module:
    I.constant("const", [0.5, 4.0], "float32")

    @T.prim_func
    def multiply(var_x1: T.handle, x2: T.Buffer((2,), "float32"), var_multiply: T.handle):
        n = T.int64()
        x1 = T.match_buffer(var_x1, (n, 2), "float32")
        multiply = T.match_buffer(var_multiply, (n, 2), "float32")
        for i0, i1 in T.grid(n, 2):
            with T.block("multiply"):
                vi0, vi1 = T.axis.remap("SS", [i0, i1])
                multiply[vi0, vi1] = x1[vi0, vi1] * x2[vi1]

    @T.prim_func
    def negative(var_x: T.handle, var_negative: T.handle, n: T.int64):
        x = T.match_buffer(var_x, (n * 2,), "float32")
        negative = T.match_buffer(var_negative, (n * 2,), "float32")
        for i in range(n * 2):
            with T.block("negative"):
                vi = T.axis.spatial(n * 2, i)
                negative[vi] = -x[vi]

    @R.function
    def main(x: R.Tensor(("n", 2), "float32")) -> R.Tensor(("n * 2",), "float32"):
        n = T.int64()
        with R.dataflow():
            scaled = R.call_tir(Module.multiply, (x, Module.constants["const"]), out_sinfo=R.Tensor((n, 2), "float32"))
            flat: R.Tensor((n * 2,), "float32") = R.reshape(scaled, R.shape([n * 2]))
            out = R.call_tir(Module.negative, (flat,), out_sinfo=R.Tensor((n * 2,), "float32"), tir_vars=R.shape([n]))
            R.output(out)
        return out
# ---- expect ----
@I.ir_module
class Module:
    I.constant("const", [0.5, 4.0], "float32")

    @T.prim_func
    def multiply(var_x1: T.handle, x2: T.Buffer((2,), "float32"), var_multiply: T.handle, n: T.int64):
        x1 = T.match_buffer(var_x1, (n, 2), "float32")
        multiply = T.match_buffer(var_multiply, (n, 2), "float32")
        for i0, i1 in T.grid(n, 2):
            with T.block("multiply"):
                vi0, vi1 = T.axis.remap("SS", [i0, i1])
                multiply[vi0, vi1] = x1[vi0, vi1] * x2[vi1]

    @T.prim_func
    def negative(var_x: T.handle, var_negative: T.handle, n: T.int64):
        x = T.match_buffer(var_x, (n * 2,), "float32")
        negative = T.match_buffer(var_negative, (n * 2,), "float32")
        for i in range(n * 2):
            with T.block("negative"):
                vi = T.axis.spatial(n * 2, i)
                negative[vi] = -x[vi]

    @T.prim_func
    def main(var_x: T.handle, const: T.Buffer((2,), "float32"), var_out: T.handle):
        T.func_attr({"target": T.target("opencl", host="llvm"), "results": ["out"], "tir.is_scheduled": True})
        n = T.int64()
        x = T.match_buffer(var_x, (n, 2), "float32")
        out = T.match_buffer(var_out, (n * 2,), "float32")
        scaled = T.alloc_buffer((n, 2), "float32")
        Module.multiply(x, const, scaled, n)
        flat = T.decl_buffer((n * 2,), "float32", data=scaled.data)
        Module.negative(flat, out, n)
