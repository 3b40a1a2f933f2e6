import numpy as np
import pytest

from benchmarks import drawn
from benchmarks.common import save
from benchmarks.contenders.process import CONTENDERS, ONNX_RUNTIME, OURS, Process
from benchmarks.results import judged
from benchmarks.rounds import measure, time_table
from benchmarks.shapes import KINDS, draw_models
from benchmarks.speed import RATIOS, targets
from examples.workloads import Graph


def times(*figures):
    """lowerlab, llvm, generic-gpu, tinygrad, TVM, ONNX Runtime."""
    return dict(zip(CONTENDERS, figures, strict=True))


def test_ratios_take_the_faster_peer_and_the_geometric_mean():
    found = targets({"add": times(2, 1, 4, 1, 8, 2), "resnet18": times(4, 2, 800, 300, 200, 1)})
    assert [target.measured for target in found] == pytest.approx([2, 4, 1, 0.2, 2, 2**0.5])
    assert "(add)" in found[4].what
    assert [target.row()[-1] for target in found] == ["missed", "missed", "met", "met", "missed", "missed"]
    assert all(target.is_met for target in targets({"resnet18": times(2, 2.5, 12, 8.5, 10, 2.2)}))


def test_one_shape_on_which_the_peer_is_very_slow_does_not_meet_the_median():
    results = {name: times(3, 3, 3, 9, 9, peer) for name, peer in (("a", 2), ("b", 2), ("c", 200))}
    assert [target.is_met for target in drawn.targets(results)] == [True, False, True, True, True]


def test_a_seed_fixes_the_shapes_whichever_kinds_are_drawn():
    def titles(kinds, seed):
        return [title for title, _ in draw_models(kinds, 2, seed)]

    everything = titles(list(KINDS), 7)
    assert len(set(everything)) == 2 * len(KINDS)
    assert set(titles(["pool"], 7)) < set(everything)
    assert set(titles(["pool"], 8)).isdisjoint(everything)


def test_a_symbolic_size_is_open_only_in_the_model_that_asks_for_it():
    title, model = next(each for each in draw_models(["softmax"], 50, 0) if each[1].symbolic)
    sizes = [each.graph.input[0].type.tensor_type.shape.dim for each in (model.model, model.with_open_sizes())]
    assert [[size.dim_param for size in shape].count("n") for shape in sizes] == [0, 1]
    assert "(n=" in title


def test_an_output_that_differs_has_no_time():
    expected = np.linspace(-1, 1, 8, dtype=np.float32)
    assert judged(3.0, expected * (1 + 1e-5), expected) == 3.0
    for output in (expected + np.eye(8)[3] / 100, expected * np.nan, expected[None]):
        assert judged(3.0, output, expected) == "WRONG"


def test_a_wrong_output_is_shown_and_meets_no_target():
    right = times(1, 1, 1, 9, 9, 1)
    results = {"add": right, "mlp": times("WRONG", "WRONG", 1, 9, "failed", 1), "lenet": right}
    assert not any(target.is_met for target in (*targets(results), *drawn.targets(results)))
    lines = time_table("ms", results, RATIOS).text(markdown=True).splitlines()
    assert lines[2] == "| add | 1.00 | 1.00 | 1.00 | 9.00 | 9.00 | 1.00 | 0.111x | 1.00x | 1.00x | 0.111x |"
    assert lines[3] == "| mlp | WRONG | WRONG | 1.00 | 9.00 | failed | 1.00 | none | none | none | none |"


class Misled(Process):
    """A real contender that is given other inputs than the rest."""

    def ask(self, method, *arguments):
        if method == "warm_up":
            arguments = (arguments[0], {name: -array for name, array in arguments[1].items()})
        return super().ask(method, *arguments)


@pytest.mark.long
def test_real_contenders_are_checked_against_onnx_runtime(tmp_path):
    graph = Graph("relu")
    model, inputs = save(graph.model(graph.op("Relu", graph.input("x", 64))), tmp_path)
    with Process(OURS, None) as ours, Process(ONNX_RUNTIME, None) as standard, Misled(ONNX_RUNTIME, None) as misled:
        processes = {OURS: ours, "misled": misled, ONNX_RUNTIME: standard}
        found = measure(processes, dict.fromkeys(processes, model), inputs, rounds=1)
    assert found["misled"] == "WRONG"
    assert isinstance(found[OURS], float)
