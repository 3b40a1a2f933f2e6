from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(
        image: R.Tensor((1, 1, 28, 28), "float32"),
        filters: R.Tensor((8, 1, 5, 5), "float32"),
        bias: R.Tensor((8, 1, 1), "float32"),
        weights: R.Tensor((1152, 10), "float32"),
    ):
        with R.dataflow():
            conv = R.nn.conv2d(image, filters)
            biased = R.add(conv, bias)
            active = R.nn.relu(biased)
            pooled = R.nn.max_pool2d(
                active,
                pool_size=[2, 2],
                strides=[2, 2],
            )
            flat = R.reshape(pooled, (1, 1152))
            scores = R.matmul(flat, weights)
            digits = R.nn.softmax(scores)
            R.output(digits)
        return digits
