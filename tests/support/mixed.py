"""A graph with some of everything that a host program does."""

import numpy as np

# A CPU operator between kernels, a choice on a symbolic size, a constant, and temporaries that share memory.
MIXED = """
@I.ir_module
class Module:
    I.module_global_infos({"vdevice": [I.vdevice("opencl"), I.vdevice("llvm")]})

    @R.function
    def main(x: R.Tensor(("n", 6), "float32")):
        n = T.int64()
        a = R.exp(x)
        b = R.tanh(a)
        c = R.multiply(b, R.const([1, 2, 3, 4, 5, 6], "float32"))
        d = R.sin(R.to_vdevice(c, "llvm"))
        e = R.to_vdevice(d, "opencl")
        if R.prim_value(n % 2 == 0):
            y = R.negative(e)
        else:
            y = R.add(e, x)
        return y
"""


def mixed_answer(x):
    waves = np.sin(np.tanh(np.exp(x)) * np.arange(1, 7))
    return waves + x if len(x) % 2 else -waves
