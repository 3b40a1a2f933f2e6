"""The quick way to rule races out never rules out one that the full search finds."""

import re

import pytest

from compiler.job.options import Options
from compiler.reference.addresses import work_items_never_meet
from compiler.reference.budget import Budget
from compiler.reference.expect import expect
from compiler.reference.inputs import draw_inputs
from tests.support.corpus import VALID
from tests.support.programs import compiled, function, stage_text

SCHEDULED = [case for case in VALID if str(case).startswith("scheduled/") and not case.facts.get("needs")]
DAMAGE = {
    "no barriers": lambda text: re.sub(r"T\.tvm_storage_sync\(.*\)", "pass", text),
    "one work-group's index": lambda text: re.sub(r"(?<=[\[ (])blockIdx_x(?= \*)", "0", text),
    "one work-item's index": lambda text: re.sub(r"(?<=\+ )threadIdx_x(?=\])", "0", text),
}
IN_PLACE = """
@I.ir_module
class Module:
    @T.prim_func
    def reverse(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):
        for i in T.thread_binding(8, thread="threadIdx.x"):
            B[i] = A[7 - i]

    @T.prim_func
    def main(X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
        Module.reverse(Y, X)
        Module.reverse(X, X)
"""


def has_race(text, inputs=None, **options):
    return any(each.code == "data-race" for each in compiled(text, inputs, prepare=True, **options).report.diagnostics)


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_it_agrees_with_the_full_search_on_damaged_kernels(monkeypatch, damage):
    texts = [(damage(stage_text(case.compiled(), "ThreadSync")), case.inputs) for case in SCHEDULED]
    found = [has_race(*each) for each in texts]
    monkeypatch.setattr("compiler.reference.expect.work_items_never_meet", lambda *_: False)
    assert sum(found) >= 3 and found == [has_race(*each) for each in texts]


def test_one_buffer_under_two_names_is_one_buffer():
    assert has_race(IN_PLACE) and not has_race(IN_PLACE.replace("(X, X)", "(X, Y)"))


@pytest.mark.parametrize("profile", ["device", "generic-gpu"])
def test_it_is_enough_for_a_tiled_product(profile):
    text = '@R.function\ndef main(a: R.Tensor((64, 64), "float32")):\n    return R.nn.relu(R.matmul(a, R.exp(a)))'
    stages = {stage.name: stage.module for stage in compiled(text, profile=profile).stages}
    assert work_items_never_meet(stages["ThreadSync"], draw_inputs(stages["Parse"], {}, Options())[0], Budget())


def test_it_goes_on_past_a_size_that_was_read_from_data():
    text = '@R.function\ndef main(x: R.Tensor((600,), "float32")):\n    return R.take(x, R.nonzero(x > 0.0))\n'
    compilation = compiled(text)
    source, synced = compilation.after("Parse"), compilation.after("ThreadSync")
    expectation = expect(source, None, synced, None, Options())
    assert expectation.sizes == {"found": (expectation.inputs["x"] > 0).sum()}
    assert work_items_never_meet(synced, expectation.inputs, Budget(), expectation.sizes)
    assert not work_items_never_meet(synced, expectation.inputs, Budget())


def test_a_kernel_of_one_work_item_needs_no_search():
    text = '@R.function\ndef main(x: R.Tensor(("n", 16, 1024), "float32")):\n    return R.mean(x)\n'
    compilation = compiled(text)
    values, _ = draw_inputs(compilation.after("Parse"), {}, Options(dim={"n": 100}))
    assert work_items_never_meet(compilation.after("ThreadSync"), values, Budget())


@pytest.mark.parametrize(
    ("trips", "index", "races"), [(3, "0", True), (0, "0", False), (3, "t", False), (3, "t + k", True)]
)
def test_one_trip_stands_for_a_loop_only_if_all_go_to_the_same_elements(trips, index, races):
    body = f't = T.launch_thread("threadIdx.x", 4)\nfor k in range({trips}):\n    B[{index}] += t + 1'
    text = function('B: T.Buffer((8,), "int32")', body)
    assert has_race(text) == races
