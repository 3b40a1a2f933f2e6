"""Runs Relax programs on real TVM, in a process of its own: it has its own LLVM, and some programs crash it."""

import os
import pickle
import subprocess
import sys
from typing import NamedTuple


class Answer(NamedTuple):
    outputs: list | None = None  # None if TVM refused the program, or crashed
    printed: str = ""  # the program as TVM prints it, or else the reason


class Tvm:
    """`LOWERLAB_TVM_PYTHON` may name the Python of an environment that has another release."""

    def __init__(self):
        self._process = None

    def run(self, text, inputs):
        if self._process is None:
            command = [os.environ.get("LOWERLAB_TVM_PYTHON", sys.executable), __file__]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self._process = subprocess.Popen(command, env=os.environ | {"TVM_NUM_THREADS": "1"}, **pipes)
        pickle.dump((text, list(inputs.values())), self._process.stdin)
        self._process.stdin.flush()
        try:
            return Answer(*pickle.load(self._process.stdout))
        except EOFError:
            self.close()
            return Answer(None, "TVM crashed.")

    def close(self):
        if self._process:
            self._process.communicate()
            self._process = None


def _serve():
    import tvm

    def leaves(value):
        return [value.numpy()] if hasattr(value, "numpy") else [leaf for each in value for leaf in leaves(each)]

    while sys.stdin.buffer.peek():
        text, arrays = pickle.load(sys.stdin.buffer)
        try:
            module = tvm.script.from_source(text)
            machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
            answer = leaves(machine["main"](*map(tvm.runtime.tensor, arrays))), module.script(show_meta=True)
        except Exception as error:
            answer = None, str(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
