# pass: InferType, SimplifyInference
@R.function
def main(x: R.Tensor((4, 2), "float32"), stats: R.Tensor((2,), "float32")):
    ones = R.const([1.0, 1.0], "float32")
    dense = R.matmul(x, R.const([[1.0, 2.0], [3.0, 4.0]], "float32"))
    folded = R.nn.batch_norm(dense, ones, ones, ones, ones, axis=1, training=False)
    dropped = R.nn.dropout(folded[0], rate=0.5)
    plain = R.nn.batch_norm(dropped[0], stats, stats, stats, ones, axis=1, training=False)
    learning = R.nn.batch_norm(plain[0], ones, ones, ones, ones, axis=1, training=True)
    return learning[0], dropped[1]
# ---- expect ----
@I.ir_module
class Module:
    I.constant("ones", [1.0, 1.0], "float32")
    I.constant("const", [[1.0, 2.0], [3.0, 4.0]], "float32")

    @R.function
    def main(x: R.Tensor((4, 2), "float32"), stats: R.Tensor((2,), "float32")) -> R.Tuple(R.Tensor((4, 2), "float32"), R.Tensor((4, 2), "float32")):
        with R.dataflow():
            ones: R.Tensor((2,), "float32") = Module.constants["ones"]
            folded_variance: R.Tensor((2,), "float32") = R.add(Module.constants["ones"], R.const(1e-05, "float32"))
            folded_deviation: R.Tensor((2,), "float32") = R.sqrt(folded_variance)
            folded_scale: R.Tensor((2,), "float32") = R.divide(Module.constants["ones"], folded_deviation)
            folded_offset: R.Tensor((2,), "float32") = R.multiply(Module.constants["ones"], folded_scale)
            folded_shift: R.Tensor((2,), "float32") = R.subtract(Module.constants["ones"], folded_offset)
            folded_weight: R.Tensor((2, 2), "float32") = R.multiply(Module.constants["const"], folded_scale)
            dense: R.Tensor((4, 2), "float32") = R.matmul(x, folded_weight)
            folded: R.Tensor((4, 2), "float32") = R.add(dense, folded_shift)
            dropped_mask: R.Tensor((4, 2), "float32") = R.ones_like(folded)
            plain_variance: R.Tensor((2,), "float32") = R.add(Module.constants["ones"], R.const(1e-05, "float32"))
            plain_deviation: R.Tensor((2,), "float32") = R.sqrt(plain_variance)
            plain_scale: R.Tensor((2,), "float32") = R.divide(stats, plain_deviation)
            plain_offset: R.Tensor((2,), "float32") = R.multiply(stats, plain_scale)
            plain_shift: R.Tensor((2,), "float32") = R.subtract(stats, plain_offset)
            plain_scaled: R.Tensor((4, 2), "float32") = R.multiply(folded, plain_scale)
            plain: R.Tensor((4, 2), "float32") = R.add(plain_scaled, plain_shift)
            learning: R.Tuple(R.Tensor((4, 2), "float32"), R.Tensor((2,), "float32"), R.Tensor((2,), "float32")) = R.nn.batch_norm(plain, ones, ones, ones, ones, axis=1, training=True)
            R.output(dropped_mask, learning)
        return (learning[0], dropped_mask)
