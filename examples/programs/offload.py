from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(
        x: R.Tensor((32, 64), "float32"),
        down: R.Tensor((64, 8), "float32"),
        up: R.Tensor((8, 128), "float32"),
        b1: R.Tensor((128,), "float32"),
        w2: R.Tensor((128, 10), "float32"),
    ):
        with R.dataflow():
            narrow = R.matmul(x, down)
            wide = R.matmul(narrow, up)
            biased = R.add(wide, b1)
            hidden = R.nn.relu(biased)
            logits = R.matmul(hidden, w2)
            R.output(logits)
        return logits
