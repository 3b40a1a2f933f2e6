# pass: MergeComposite, AnnotateTarget, PartitionGraph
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
    @R.function(private=True)
    def dense_bias(w: R.Tensor((4, 4), "float32"), x: R.Tensor(("n", 4), "float32"), b: R.Tensor((4,), "float32")) -> R.Tensor(("n", 4), "float32"):
        n = T.int64()
        R.func_attr({"Composite": "clblast.dense_bias"})
        with R.dataflow():
            turned: R.Tensor((4, 4), "float32") = R.permute_dims(w)
            product: R.Tensor((n, 4), "float32") = R.matmul(x, turned)
            biased: R.Tensor((n, 4), "float32") = R.add(product, b)
            R.output(biased)
        return biased

    @R.function(private=True)
    def matmul(biased: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 4), "float32")) -> R.Tensor(("n", 4), "float32"):
        n = T.int64()
        R.func_attr({"Composite": "clblast.matmul"})
        with R.dataflow():
            shared: R.Tensor((n, 4), "float32") = R.matmul(biased, w)
            R.output(shared)
        return shared

    @R.function(private=True)
    def clblast_region(w: R.Tensor((4, 4), "float32"), x: R.Tensor(("n", 4), "float32"), b: R.Tensor((4,), "float32")) -> R.Tensor(("n", 4), "float32"):
        n = T.int64()
        R.func_attr({"Codegen": "clblast"})
        with R.dataflow():
            biased: R.Tensor((n, 4), "float32") = Module.dense_bias(w, x, b)
            shared: R.Tensor((n, 4), "float32") = Module.matmul(biased, w)
            R.output(shared)
        return shared

    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 4), "float32"), b: R.Tensor((4,), "float32")) -> R.Tuple(R.Tensor(("n", 4), "float32"), R.Tensor(("n", 4), "float32")):
        n = T.int64()
        with R.dataflow():
            shared = Module.clblast_region(w, x, b)
            kept_out = R.add(shared, b)
            R.output(shared, kept_out)
        return (shared, kept_out)
