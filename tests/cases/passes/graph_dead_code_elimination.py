# pass: DeadCodeElimination
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), "float32")):
        kept = R.exp(x)
        feeds_dead = Module.centre(kept)
        dead = feeds_dead * R.const([1.0, 2.0, 3.0])
        return kept
    @R.function
    def centre(t: R.Tensor(("a",), "float32")):
        return t - R.mean(t)
# ---- expect ----
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), "float32")) -> R.Tensor((3,), "float32"):
        with R.dataflow():
            kept = R.exp(x)
            R.output(kept)
        return kept
