"""What the default schedule makes of a reduction and the elementwise steps after it."""

import pytest

from tests.support.schedules import assert_runs

GRAPHS = {
    "dense": ("(6, 8)", "(8, 4)", "R.nn.relu(R.matmul(x, w) + R.const(1.0))"),
    "symbolic": ('("m", "n")', '("n", 4)', "R.nn.relu(R.matmul(x, w))"),
    "convolution": ("(1, 2, 6, 6)", "(3, 2, 3, 3)", "R.nn.relu(R.nn.conv2d(x, w))"),
    "pooling": ("(1, 2, 6, 6)", "(1,)", "R.nn.avg_pool2d(x, pool_size=[2, 2], strides=[2, 2])"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_one_kernel_with_a_private_accumulator(name):
    x, w, result = GRAPHS[name]
    source = f'@R.function\ndef main(x: R.Tensor({x}, "float32"), w: R.Tensor({w}, "float32")):\n    return {result}\n'
    kernels = assert_runs(source, "").sources.opencl
    assert kernels.count("__kernel") == 1
    assert kernels.count("__global") <= 3, "the accumulator should be no argument of the kernel"
    assert "== 0" not in kernels, "the first step should not be tested for"
