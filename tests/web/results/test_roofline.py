"""The roofline: its geometry, its sentences, and its way from a worker to the page."""

import itertools

import pytest
from playwright.sync_api import expect

from compiler.job.machine import Peaks
from compiler.results.report import KernelTiming
from web.results.roofline import draw_roofline, explain

PEAKS = Peaks(gflops=100, gigabytes_per_second=10, compute_units=4, cache_bytes=10**7)


def kernel(flops, size, ms=1.0, groups=64):
    rates = {"gflops": flops / ms / 1e6, "gigabytes_per_second": size / ms / 1e6} if size else {}
    samples = {"ms": ms, "median_ms": ms, "spread_ms": 0, "warmup_ms": ms, "count": 1}
    return KernelTiming(name="k", groups=[groups], group_size=[1], flops=flops, bytes=size, **rates, **samples)


@pytest.mark.parametrize(
    ("timing", "words"),
    [
        (kernel(80e6, 1e6), "bound by arithmetic: 80 GFLOP/s is 80%"),
        (kernel(0, 7e6), "bound by memory: 7 GB/s is 70%"),
        (kernel(1e6, 4e6, ms=0.1), "above the memory roof: its data fits in the cache"),
        (kernel(5e6, 1e4), "Neither roof"),
        (kernel(1e6, 1e6, groups=1), "a single work-item"),
        (kernel(1e6, 1e6, groups=2), "2 work-groups for 4 compute units"),
        (kernel(100, 800, ms=0.002), "too small to fill the device"),
        (kernel(None, None), "depends on the data"),
    ],
)
def test_what_holds_a_kernel_back(timing, words):
    assert words in explain(timing, PEAKS)


def test_a_kernel_at_both_peaks_lies_on_the_ridge_and_uncounted_ones_are_left_out():
    chart = draw_roofline([kernel(100e6, 10e6), kernel(0, 1e6, ms=2), kernel(None, None, ms=3)], PEAKS)
    assert [(point.rank, point.at) for point in chart.points] == [(3, chart.roof[1])]
    assert draw_roofline([kernel(0, 1e6)], PEAKS) is None


def test_in_a_crowd_the_slowest_are_labelled_and_no_labels_overlap():
    chart = draw_roofline([kernel(50e6, 1e6, ms=1 + number / 1000) for number in range(40)], PEAKS)
    assert all(point.label_at for point in chart.points[:5])
    for one, other in itertools.combinations(filter(None, (point.label_at for point in chart.points)), 2):
        assert abs(one.x - other.x) >= 8 or abs(one.y - other.y) >= 12


def test_a_worker_measures_its_device_and_a_point_leads_to_its_kernel(lab, api):
    [timing] = api.get(f"/api/v1/jobs/{lab.job_id}").json["report"]["timings"]["kernels"]
    timings = lab.open_tab("Timings")
    expect(timings.get_by_title(f"{timing['flops']:,} operations")).to_be_visible()
    expect(timings.locator("#roofline li")).to_contain_text(timing["name"])
    timings.get_by_role("link", name=timing["name"]).locator("circle").click()
    expect(lab.page.locator("#panel-opencl")).to_be_visible()
    expect(lab.page.locator("#panel-opencl")).to_contain_text(timing["name"])
