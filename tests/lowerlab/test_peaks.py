"""`lowerlab devices` measures the real device."""

from compiler.job.machine import Peaks
from tests.support.processes import lowerlab


def test_each_peak_is_measured_again_and_the_best_is_kept(tmp_path):
    home = {"LOWERLAB_HOME": str(tmp_path)}
    assert "GFLOP/s in float32" in lowerlab("devices", environment=home).stdout
    file = next((tmp_path / "peaks").iterdir())
    first = Peaks.model_validate_json(file.read_text())
    file.write_text(first.replace(gflops=1e-9, gigabytes_per_second=987654.0).model_dump_json())
    assert "987654 GB/s" in lowerlab("devices", environment=home).stdout
    assert Peaks.model_validate_json(file.read_text()).gflops > 1e-9
