"""An engine that lowerlab has never heard of gets diffs, bisect, shrink and a link."""

import io
from itertools import islice

import pytest

from compiler.common.arrays import pack_arrays
from compiler.compile import compile_request
from compiler.execute import execute
from compiler.job.requests import Run, Shrink
from compiler.shrink.search import shrink
from compiler.stored.link import PageView, freeze
from compiler.stored.repro import pack_repro, unpack_repro
from tests.support.jobs import submission
from tests.support.programs import function, machine
from tests.support.toy_engine import ToyEngine, ToyEngineWithCode
from web.app import create_app
from web.link_store.store import LinkStore

RELU = function(
    'A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32"), C: T.Buffer((8,), "float32")',
    """
    for i in range(8):
        B[i] = T.max(A[i], T.float32(0))
    for i in range(8):
        C[i] = A[i] + T.float32(1)
    """,
)
ASKED = submission(RELU, bisect=True)


@pytest.fixture(scope="module")
def compilation():
    return compile_request(Run(ASKED), machine(), ToyEngine())


def test_bisect_names_its_wrong_pass_and_leaves_the_unreadable_stage_unjudged(compilation):
    report = compilation.report
    assert (report.engine.name, report.status, report.check.first_wrong_pass) == ("toy", "wrong", "toy.Strengthen")
    assert [(each.name, each.judged) for each in report.passes[1:]] == [
        ("toy.Swap", "same"),
        ("toy.Bytecode", None),
        ("toy.Swap", "same"),
        ("toy.Strengthen", "differs"),
    ]


def test_a_last_stage_that_cannot_be_read_is_never_called_right():
    class EndsInBytecode(ToyEngine):
        def lower(self, program, log):
            return islice(super().lower(program, log), 2)

    report = compile_request(Run(ASKED), machine(), EndsInBytecode()).report
    assert (report.check.verdict, report.check.first_wrong_pass) == ("skipped", None)
    assert "cannot read" in report.check.reason
    assert not any("No pass is at fault" in each.message for each in report.diagnostics)


def test_its_code_is_run_and_judged():
    compilation = compile_request(Run(ASKED), machine(), ToyEngineWithCode())
    report = execute(compilation.bundle, compilation.report).report
    assert [each.verdict for each in report.outputs] == ["differs", "matches"]
    assert report.timings.kernels and report.check.first_wrong_pass == "toy.Strengthen"


def test_shrink_keeps_its_wrong_pass():
    shrunk = shrink(Shrink(ASKED, 60), machine(), ToyEngine()).report.shrunk
    assert "T.max" in shrunk.text and "+" not in shrunk.text
    assert "toy.Strengthen" in shrunk.summary


def test_its_link_shows_each_diff_and_tells_a_repeated_name_apart(compilation, tmp_path):
    outputs = pack_arrays(compilation.outputs)
    link = freeze(
        ASKED, compilation.report, compilation.trace, outputs=outputs, weights=None, peaks=None, view=PageView()
    )
    store = LinkStore(str(tmp_path))
    store.save(unpack_repro(io.BytesIO(pack_repro(link)), 10))
    client = create_app(f"unix://{tmp_path}/absent", store).test_client()

    diffs = [client.get(f"/api/v1/links/{link.id}/passes/{number}").json["diff"] for number in range(1, 5)]
    assert "+            B[i] = T.max(0.0, A[i])" in diffs[0]
    assert "+PUSH A" in diffs[1]
    assert "+            B[i] = T.min(A[i], 0.0)" in diffs[3]

    views = ["", *(f"/passes/{number}" for number in range(5)), "/boundary", "/graph", "/timeline", "/sources/llvm"]
    for address in (f"/s/{link.id}", f"/s/{link.id}/embed", *(f"/jobs/{link.id}{view}" for view in views)):
        assert client.get(address).status_code == 200, address
    both = {"left": link.id, "right": link.id, "left_text": "toy.Swap", "right_text": "toy.Swap.1"}
    assert "T.max(A[i]" in client.get("/api/v1/compare", query_string=both).json["diff"]
