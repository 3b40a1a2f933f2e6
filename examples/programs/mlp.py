from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(
        x: R.Tensor(("n", 64), "float32"),
        w1: R.Tensor((64, 128), "float32"),
        b1: R.Tensor((128,), "float32"),
        w2: R.Tensor((128, 10), "float32"),
        b2: R.Tensor((10,), "float32"),
    ):
        with R.dataflow():
            product = R.matmul(x, w1)
            biased = R.add(product, b1)
            hidden = R.nn.relu(biased)
            scores = R.matmul(hidden, w2)
            logits = R.add(scores, b2)
            R.output(logits)
        return logits
