# pass: LegalizeOps
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        doubled = x * 2.0
        flat = R.flatten(doubled * 2.0)
        return flat, x
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def multiply(x1: T.Buffer((2, 3), "float32"), multiply: T.Buffer((2, 3), "float32")):
        for i0, i1 in T.grid(2, 3):
            with T.block("multiply"):
                vi0, vi1 = T.axis.remap("SS", [i0, i1])
                multiply[vi0, vi1] = x1[vi0, vi1] * 2.0

    @T.prim_func
    def copy(x: T.Buffer((2, 3), "float32"), copy: T.Buffer((2, 3), "float32")):
        for i0, i1 in T.grid(2, 3):
            with T.block("copy"):
                vi0, vi1 = T.axis.remap("SS", [i0, i1])
                copy[vi0, vi1] = x[vi0, vi1]

    @R.function
    def main(x: R.Tensor((2, 3), "float32")) -> R.Tuple(R.Tensor((6,), "float32"), R.Tensor((2, 3), "float32")):
        with R.dataflow():
            doubled = R.call_tir(Module.multiply, (x,), out_sinfo=R.Tensor((2, 3), "float32"))
            lv = R.call_tir(Module.multiply, (doubled,), out_sinfo=R.Tensor((2, 3), "float32"))
            flat = R.reshape(lv, R.shape([6]))
            x_copy = R.call_tir(Module.copy, (x,), out_sinfo=R.Tensor((2, 3), "float32"))
            R.output(flat, x_copy)
        return (flat, x_copy)
