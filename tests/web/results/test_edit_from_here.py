"""A stage that is opened in the editor gives the outputs of the job that it came from."""

import io

import numpy as np
import pytest
from playwright.sync_api import expect

from compiler.stored.link import PageView, freeze
from compiler.stored.repro import pack_repro, unpack_repro
from tests.support.dense_model import ANSWER, X, dense


def outputs(api, job_id):
    return dict(np.load(io.BytesIO(api.get(f"/api/v1/jobs/{job_id}/outputs.npz").body)))


def edit_from(lab, name):
    lab.open_pass(name)
    with lab.new_job():
        lab.page.get_by_role("button", name="Edit from here").click()
    expect(lab.program).to_contain_text(f"stage={name}")


def expect_answer(lab, api):
    expect(lab.status.locator(".verdict")).to_have_text("Matches the reference")
    np.testing.assert_allclose(outputs(api, lab.job_id)["0"], ANSWER, rtol=1e-4, atol=1e-4)


@pytest.fixture
def with_model(lab):
    np.save(inputs := io.BytesIO(), X)
    files = {"dense.onnx": dense().SerializeToString(), "x.npy": inputs.getvalue()}
    with lab.new_job():
        lab.page.locator("#file").set_input_files(
            [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
        )
    return lab


def test_seeded_inputs_stay_as_they_were(lab, api):
    lab.pick("Matrix multiply")
    before = outputs(api, lab.job_id)
    edit_from(lab, "SplitHostDevice")
    for name, output in outputs(api, lab.job_id).items():
        np.testing.assert_array_equal(output, before[name])


def test_computed_weights_go_with_a_stage_and_with_its_link(with_model, api):
    lab = with_model
    for name in ("FoldConstant", "SplitHostDevice"):
        edit_from(lab, name)
        expect_answer(lab, api)
    lab.page.goto(api.post_json({"job": lab.job_id}, path="/api/v1/links").json["url"])
    lab.wait_until_done()
    edit_from(lab, "MakePackedAPI")
    expect_answer(lab, api)

    with lab.new_job():
        lab.page.get_by_role("button", name="weights of this stage").click()
    expect(lab.status.locator(".verdict.caution")).to_contain_text("but seeded stand-in weights were used")


def test_a_job_that_did_not_keep_them_is_lowered_again(with_model, api):
    """So it is with a large model, and with a link from before stages were portable."""
    lab = with_model
    link_id = api.post_json({"job": lab.job_id}, path="/api/v1/links").json["id"]
    link = unpack_repro(api.get(f"/api/v1/links/{link_id}/repro").body)
    trace = link.trace.replace(footer="", stages=[stage.replace(is_portable=False) for stage in link.trace.stages])
    bare = freeze(
        link.submission(), link.report, trace, outputs=link.part("outputs"), weights=None, peaks=None, view=PageView()
    )
    lab.page.goto(api.post_form("/api/v1/links", file=pack_repro(bare)).json["url"])
    lab.wait_until_done()
    edit_from(lab, "SplitHostDevice")
    expect_answer(lab, api)
