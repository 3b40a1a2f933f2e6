"""A deep model with its data beside it, on the page: its graph and diffs are folded, and its link is small."""

import io
import random
import zipfile

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect
from redis import Redis

from benchmarks.large_model import layered_model
from compiler.common.arrays import unpack_arrays
from compiler.results.diagram import Box, Operation
from compiler.stored.link import digest_of
from compiler.stored.repro import unpack_repro
from lowerlab.model_files import read_with_data
from tests.support.dense_model import dense
from web.results.diff.lines import diff_lines
from web.results.folding import MAX_OPEN_ROWS, DiffFold, with_repeats_folded
from web.results.graph_folds import MOST_BOXES, folds_of
from web.results.repeats import repetitions

LLVM = '{"target": "llvm"}'


def saved(model, folder):
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "deep.onnx", save_as_external_data=True, location="deep.onnx.data")
    return folder / "deep.onnx"


def test_a_run_is_found_at_its_shortest_period():
    assert repetitions("xy" + "abb" * 6 + "z" + "q" * 5) == [(2, 3, 6), (21, 1, 5)]
    assert repetitions("abcdefg") == []


@pytest.mark.parametrize("layer", [1, 7, 90, 3000])
def test_however_a_graph_is_opened_few_boxes_appear_at_once(layer):
    names = random.Random(0).choices("abcdefgh", k=layer) * (3000 // layer)
    boxes = [
        Box(kind="call", title="", device=None, operations=[Operation(name=name, variable="", type="")])
        for name in names
    ]

    def check(folds, start, stop, most):
        bounds = [start, *(bound for fold in folds for bound in (fold.start, fold.stop)), stop]
        assert bounds == sorted(bounds)
        assert stop - start - sum(fold.stop - fold.start - 1 for fold in folds) <= most
        for fold in folds:
            check(fold.inner, fold.start, fold.stop, MOST_BOXES)

    check(folds_of(boxes), 0, len(boxes), 200)


def test_a_long_diff_shows_its_first_layer_and_loses_no_line():
    def rows(runs):
        return [row for run in runs for row in (rows(run.runs) if isinstance(run, DiffFold) else run.rows)]

    whole = diff_lines("", "".join(f"a_{n} = f(b_{n - 1})\nb_{n} = g(a_{n})\n" for n in range(1, 401)))
    first, fold = with_repeats_folded(whole)
    assert (len(first.rows), fold.title) == (2, "399 more repeats of the 2 lines before")
    assert rows([first, fold]) == rows(whole)
    whole = diff_lines("", "".join("".join(random.Random(n).choices("abcdefgh", k=6)) + "\n" for n in range(500)))
    first, fold = with_repeats_folded(whole)
    assert (len(first.rows), fold.title, rows([first, fold])) == (MAX_OPEN_ROWS, "200 more lines", rows(whole))


def test_a_model_is_picked_with_its_data_and_a_node_is_found_in_a_fold(lab, tmp_path):
    page, model = lab.page, saved(layered_model(64, 16), tmp_path)
    (tmp_path / "notes.txt").write_text("not the model's")
    with lab.new_job():
        page.get_by_label("Target").select_option("llvm")
    with lab.new_job():
        page.locator("#file").set_input_files(model)
    expect(page.locator("#diagnostics")).to_contain_text("deep.onnx.data")
    with lab.new_job():
        page.locator("#file").set_input_files(list(tmp_path.iterdir()))
    expect(lab.status).to_contain_text("Matches the reference")

    graph = lab.open_tab("Graph")
    expect(graph.locator(".box")).to_have_count(4)
    graph.get_by_role("button", name="The box before, 63 more times").click()
    expect(graph.locator(".fold-box")).to_have_count(9)
    graph.get_by_label("Find a node").fill("LAYERS.41/squashed")
    expect(graph.locator(".found")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator("#following")).to_contain_text("/layers.41/squashed")
    graph.get_by_role("button", name="Fold again").click()
    expect(graph.locator(".box")).to_have_count(4)

    lab.open_tab("Passes")
    lab.open_pass("InferType")
    expect(lab.stage.locator("code.followed.added")).to_be_visible()
    expect(lab.stage.get_by_text("more repeats of the 5 lines before")).to_be_attached()


def test_a_dropped_folder_sends_only_the_model_and_what_it_names(lab, api, tmp_path):
    saved(dense(), tmp_path / "exported")
    (tmp_path / "exported" / "notes.txt").write_text("not the model's")
    browser = lab.page.context.new_cdp_session(lab.page)
    data = {"items": [], "files": [str(tmp_path / "exported")], "dragOperationsMask": 1}
    with lab.new_job():
        for kind in ("dragEnter", "dragOver", "drop"):
            browser.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 400, "data": data})
    expect(lab.status).to_contain_text("Matches the reference")
    link = api.post_json({"job": lab.job_id}, path="/api/v1/links").json["id"]
    assert zipfile.ZipFile(io.BytesIO(api.get(f"/s/{link}/program").body)).namelist() == [
        "model.onnx",
        "deep.onnx.data",
    ]


def test_a_job_and_its_link_hold_the_weights_once_and_the_text_still_runs_on_them(api, playground, tmp_path):
    program = bytes(read_with_data(saved(layered_model(3, 1280), tmp_path)))
    path, report = api.finish(api.post_form(file=program, options=LLVM))
    job, answer = api.get(path).json, unpack_arrays(api.get(f"{path}/outputs.npz").body)["0"]
    link = api.post_json({"job": job["id"]}, path="/api/v1/links").json["id"]
    parts = unpack_repro(api.get(f"/api/v1/links/{link}/repro").body).parts()
    assert sum(map(len, parts.values())) < 1.1 * len(program)
    with Redis.from_url(playground.redis_url) as redis:
        assert 0 < redis.strlen(f"lowerlab:blob:{job['constants']}") < len(program) / 100
        for place in ("in Redis", "in the link alone"):
            text = f"{report['model']['text']}# {place}\n"
            path, _ = api.finish(api.post_form(source=text, constants=job["constants"], options=LLVM))
            np.testing.assert_array_equal(unpack_arrays(api.get(f"{path}/outputs.npz").body)["0"], answer)
            redis.unlink(f"lowerlab:blob:{digest_of(program)}")
