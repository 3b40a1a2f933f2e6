import re

import pyopencl as cl
import pytest

from compiler.common.diagnostic import DiagnosticError
from compiler.runtime import devices
from compiler.runtime.devices import device_ids, device_kind, list_devices, self_test


def test_every_device_passes_its_self_test():
    found = list_devices()
    assert found, "the tests need an OpenCL driver: run `lowerlab setup`"
    for device in found:
        assert re.fullmatch(r"[a-z0-9-]+", device.id)
        assert device.profile.kind == ("cpu" if device.kind == "cpu" else "gpu")
        self_test(device.id)


def test_the_self_test_notices_a_kernel_that_does_nothing(monkeypatch):
    monkeypatch.setattr(devices, "SELF_TEST", "__kernel void square(__global int* values) {}")
    with pytest.raises(DiagnosticError, match="wrong results"):
        self_test(list_devices()[0].id)


def test_an_unknown_id_is_refused():
    with pytest.raises(DiagnosticError, match="No device matches `0`"):
        self_test("0")


@pytest.mark.parametrize(
    ("name", "platform", "device_type", "kind"),
    [
        ("NVIDIA H100", "NVIDIA CUDA", cl.device_type.GPU, "gpu"),
        ("cpu-haswell", "Portable Computing Language", cl.device_type.CPU | cl.device_type.GPU, "cpu"),
        ("llvmpipe (LLVM 17.0.6, 256 bits)", "rusticl", cl.device_type.GPU, "cpu"),
        ("Oclgrind Simulator", "Oclgrind", cl.device_type.CPU | cl.device_type.GPU, "simulator"),
        ("Some FPGA", "Vendor", cl.device_type.ACCELERATOR, "accelerator"),
    ],
)
def test_a_device_is_called_what_it_is(name, platform, device_type, kind):
    assert device_kind(name, platform, device_type) == kind


def test_identical_cards_get_distinct_ids():
    card, other = ("NVIDIA CUDA", "NVIDIA H100"), ("Intel(R) OpenCL", "Intel(R) Core(TM) i7")
    assert device_ids([card, other, card]) == ["nvidia-cuda-h100", "intel-opencl-core-i7", "nvidia-cuda-h100-2"]
