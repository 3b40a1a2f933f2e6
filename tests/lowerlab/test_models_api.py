"""Models, exports and the notebook display, from Python."""

import numpy as np
import pytest

import lowerlab
from lowerlab.notebook import as_html
from tests.support.small_model import LOGITS, X, classifier, top_five


def test_a_model_runs_on_a_lone_array_and_shows_itself():
    result = lowerlab.run(classifier("<script>alert(1)</script>"), X, target="llvm")
    np.testing.assert_allclose(result.outputs["0"], LOGITS, atol=1e-5)
    html = result._repr_html_()
    for shown in ("Matches the reference", f"<b>{top_five(LOGITS)[0]}</b>", "FuseOps", "LLVM IR", "&lt;script&gt;"):
        assert shown in html
    assert "<script" not in html
    huge = result.report.replace(sources=result.report.sources.replace(llvm="a line\n" * 10**6))
    assert len(as_html(huge, result.trace)) < len(html) + 50_000


def test_export_writes_a_project_and_spares_other_files(tmp_path):
    assert lowerlab.export(classifier(), tmp_path / "project", {"input.1": X}, target="llvm").report.status == "ok"
    assert (tmp_path / "project" / "Makefile").is_file()
    with pytest.raises(FileExistsError):
        lowerlab.export(classifier(), tmp_path)
