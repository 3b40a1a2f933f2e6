import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.job.choose import choose_device, choose_machine, needs_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from tests.support.machines import CPU, GPU, HOST, SIMULATOR, device

ALL = [SIMULATOR, CPU, GPU]


@pytest.mark.parametrize(
    ("devices", "wanted", "chosen"),
    [
        (ALL, None, GPU),
        ([SIMULATOR, CPU], None, CPU),
        (ALL, "PROCESSOR", CPU),
        (ALL, "fast", GPU),
        (ALL, "oclgrind", SIMULATOR),
        ([device("Fast Processor 2", "gpu"), CPU], CPU.id, CPU),
    ],
)
def test_the_choice(devices, wanted, chosen):
    assert choose_device(devices, wanted) == chosen


@pytest.mark.parametrize(
    ("devices", "wanted", "hint"), [([], None, "lowerlab setup"), ([SIMULATOR], None, SIMULATOR.id), (ALL, "x", GPU.id)]
)
def test_a_refusal_says_what_there_is(devices, wanted, hint):
    with pytest.raises(DiagnosticError) as error:
        choose_device(devices, wanted)
    assert error.value.diagnostic.code == "no-device"
    assert hint in error.value.diagnostic.fix


@pytest.mark.parametrize(
    ("target", "needed"), [("opencl", True), ("", True), ("llvm", False), ("c", False), ("llvm -mcpu=a", False)]
)
def test_only_llvm_needs_no_device(target, needed):
    assert needs_device(Options(target=target)) == needed


def test_the_bare_host_serves_llvm_and_a_machine_without_devices():
    bare, with_gpu = Machine(host=HOST), Machine(host=HOST, device=GPU)
    assert choose_machine([bare, with_gpu], Options()) == with_gpu
    assert choose_machine([with_gpu, bare], Options(target="llvm", device="card")) == bare
    assert choose_machine([bare], Options()) == bare
