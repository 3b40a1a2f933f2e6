"""KeepChannelsLast: which tensors get their channels last, and that the program's own stay as they were."""

import re

import pytest

from tests.support.programs import compiled, run, stage_text
from tests.support.rule_programs import graph

WEIGHTS = {"a": (16, 3, 3, 3), "b": (16, 16, 3, 3), "d": (16, 1, 3, 3), "few": (6, 3, 3, 3), "c": (16, 6, 1, 1)}
FIRST = "R.nn.conv2d(x, a, padding=[1])"


def network(result, batch=2):
    return graph({"x": (batch, 3, 7, 7)}, WEIGHTS | {"bias": (16, 1, 1), "row": (7,)}, result)


def layouts(text, **options):
    """Those that are named in each convolution and pool."""
    lines = stage_text(compiled(text, **options), "KeepChannelsLast").splitlines()
    return [re.findall(r'(\w*layout)="NHWC"', line) for line in lines if "conv2d(" in line or "pool2d(" in line]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (f"R.nn.conv2d(R.nn.relu({FIRST} + bias) * row, b, padding=[1])", [["out_layout"], ["data_layout"]]),
        (f"R.nn.conv2d(R.nn.max_pool2d({FIRST}, [2]), d, groups=16)", [["out_layout"], ["layout"], ["data_layout"]]),
        (f"R.tril(R.nn.conv2d({FIRST}, b)), R.nn.softmax({FIRST})", [["out_layout"], ["data_layout"], []]),
        (f"R.nn.conv2d(R.tril({FIRST}), b)", [[], []]),
        ("R.nn.conv2d(R.nn.conv2d(x, few), c)", [[], []]),
    ],
    ids=["elementwise", "pool and depthwise", "other readers", "by position", "few channels"],
)
def test_a_chain_of_convolutions_keeps_its_channels_last(result, expected):
    assert layouts(network(result)) == expected
    assert run(network(result)).report.check.verdict == "matches"


def test_a_symbolic_batch_on_llvm():
    text = network(f"R.nn.conv2d({FIRST} + bias, b, [2])", batch="n")
    assert layouts(text, target="llvm") == [["out_layout"], ["data_layout"]]
    assert run(text, target="llvm", dim={"n": 3}).report.check.verdict == "matches"


def test_a_gpu_keeps_the_programs_layout():
    assert layouts(network(f"R.nn.conv2d({FIRST}, b)"), profile="generic-gpu") == [[], []]
