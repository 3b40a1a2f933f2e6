"""A link holds a model's weights once, and gives their archive back byte for byte."""

import json

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays
from compiler.job.submission import Submission
from compiler.results.report import Report
from compiler.stored.borrowed import HEAD_BYTES, borrowing, restored
from compiler.stored.link import Link, PageView, UnreadableLink, digest_of, freeze
from compiler.stored.repro import pack_repro, unpack_repro
from tests.support.zips import zipped

_random = np.random.default_rng(0)
FIRST, SECOND, COMPUTED = (_random.standard_normal(size, np.float32) for size in (40_000, 30_000, 500))
WEIGHTS = pack_arrays({"second": SECOND, "computed": COMPUTED, "first": FIRST, "empty": FIRST[:0]})
MODEL = b"\x08\x0a" + FIRST.tobytes() + b"between" + SECOND.tobytes()


def link_of(program):
    return freeze(Submission(program), Report(), None, outputs=None, weights=WEIGHTS, peaks=None, view=PageView())


@pytest.mark.parametrize("program", [MODEL, zipped({"a.onnx": b"\x08", "a.data": MODEL})], ids=["plain", "deflated"])
def test_weights_that_the_program_has_are_not_stored_again(program):
    link = unpack_repro(pack_repro(link_of(program)))
    assert sum(map(len, link.parts().values())) < len(program) + 10_000
    assert (link.manifest.format, link.weights()) == (2, WEIGHTS)


def test_a_link_that_borrows_nothing_keeps_format_1():
    link = link_of(b"a text")
    assert (link.manifest.format, link.part("weights"), link.weights()) == (1, WEIGHTS, WEIGHTS)


@pytest.mark.parametrize(
    "gaps",
    [b"[[0, -1, 5]]", b"[", b"[[9, 0, 5]]", b"[[0, 99999999, 5]]", json.dumps([[0, 0, len(MODEL)]] * 3).encode()],
)
def test_gaps_that_make_no_sense_or_would_swell_are_refused(gaps):
    forged = borrowing(WEIGHTS, MODEL)[:HEAD_BYTES] + gaps + b"\n"
    assert restored(forged, lambda digest: MODEL) == forged
    link = link_of(MODEL)
    manifest = link.manifest.replace(parts=link.manifest.parts | {"borrowed_weights": digest_of(forged)})
    with pytest.raises(UnreadableLink, match="borrowed_weights"):
        unpack_repro(pack_repro(Link(manifest.as_json(), (link.parts() | {digest_of(forged): forged}).get)))
