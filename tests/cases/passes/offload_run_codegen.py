# pass: MergeComposite, AnnotateTarget, PartitionGraph, RunCodegen
# offload: clblast
@R.function
def main(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 4), "float32"), b: R.Tensor((4,), "float32")):
    turned = R.permute_dims(w)
    product = R.matmul(x, turned)
    biased = R.add(product, b)
    shared = R.matmul(biased, w)
    kept_out = R.add(shared, b)
    return (shared, kept_out)
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def clblast_region(w: T.Buffer((4, 4), "float32"), var_x: T.handle, b: T.Buffer((4,), "float32"), var_shared: T.handle):
        n = T.int64()
        x = T.match_buffer(var_x, (n, 4), "float32")
        shared = T.match_buffer(var_shared, (n, 4), "float32")
        biased = T.alloc_buffer((n, 4), "float32")
        for i0, i1 in T.grid(n, 4):
            with T.block("bias"):
                vi0, vi1 = T.axis.remap("SS", [i0, i1])
                biased[vi0, vi1] = b[vi1]
        T.call_library("clblast", "gemm", x, w, biased, n, 4, 4, 1, 1)
        T.call_library("clblast", "gemm", biased, w, shared, n, 4, 4, 0, 0)

    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 4), "float32"), b: R.Tensor((4,), "float32")) -> R.Tuple(R.Tensor(("n", 4), "float32"), R.Tensor(("n", 4), "float32")):
        n = T.int64()
        with R.dataflow():
            shared = R.call_tir(Module.clblast_region, (w, x, b), out_sinfo=R.Tensor((n, 4), "float32"))
            kept_out = R.add(shared, b)
            R.output(shared, kept_out)
        return (shared, kept_out)
