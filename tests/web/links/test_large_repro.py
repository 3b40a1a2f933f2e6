"""Whatever a server hands out as a repro file, it takes back."""

import contextlib
import io
import json
import os
import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import expect

from compiler.stored.link import Link, digest_of
from compiler.stored.repro import USUAL_LINK_MB, pack_repro, unpack_repro
from tasks.settings import Settings
from tests.lowerlab.test_deploy import proxy_in_front_of
from tests.support.processes import Server, lowerlab
from tests.web.link_store.test_link_faults import link_with, page_at
from tests.web.links.test_links import share
from tests.web.support import Api
from web.app import create_app
from web.link_store.store import LinkStore

MB = 2**20


def in_format_1(link):
    weights = link.weights()
    parts = {name: digest for name, digest in link.manifest.parts.items() if name != "borrowed_weights"}
    manifest = link.manifest.replace(format=1, parts=parts | {"weights": digest_of(weights)})
    return Link(manifest.as_json(), (link.parts() | {digest_of(weights): weights}).get)


@pytest.fixture
def web(tmp_path, monkeypatch):
    def make(folder, **settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"LOWERLAB_{name.upper()}", str(value))
        store = LinkStore(str(tmp_path / folder), Settings.from_environment())
        return create_app(f"unix://{tmp_path}/absent", store).test_client()

    return make


def upload(client, file):
    return client.post("/api/v1/links", data={"file": (io.BytesIO(file), "repro.zip")})


def test_the_largest_link_comes_back_though_no_job_may_be_that_large(web, tmp_path):
    spare = 40 * MB - sum(map(len, [(empty := link_with(b"")).manifest_json, *empty.parts().values()]))
    LinkStore(str(tmp_path / "first")).save(link := link_with(os.urandom(spare)))
    file = web("first", model_mb=1, link_mb=40).get(f"/api/v1/links/{link.id}/repro").data
    assert len(file) > 40 * MB
    assert upload(web("second"), file).json.get("id") == link.id


def test_a_file_that_would_not_be_taken_back_is_not_handed_out(web, tmp_path):
    LinkStore(str(tmp_path / "links")).save(link := link_with(os.urandom(2 * MB)))
    client = web("links", link_mb=1)
    answers = client.get(f"/api/v1/links/{link.id}/repro"), upload(client, pack_repro(link))
    assert [answer.status_code for answer in answers] == [422, 413]
    assert all("limit of 1 MB" in each.json["error"] and "LOWERLAB_LINK_MB" in each.json["error"] for each in answers)


def test_the_command_and_a_server_have_the_same_default():
    assert Settings.link_mb == USUAL_LINK_MB


def test_a_model_of_100_mb_goes_round_through_the_api_the_proxy_the_page_and_the_command(browser, tmp_path):
    weight = np.random.default_rng(0).normal(size=(5120, 5120)).astype("float32")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, 5120)) for name in "xy")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "dense", [x], [y], [numpy_helper.from_array(weight, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()
    links, file = {"LOWERLAB_LINKS": str(tmp_path / "links")}, tmp_path / "repro.zip"
    roomy = {"LOWERLAB_UPLOAD_MB_PER_MINUTE": "2000"}

    with Server(tmp_path, "serve", "--bind", "127.0.0.1:0", environment=links | roomy) as server:
        api = Api(server.url)
        path, report = api.finish(api.post_form(file=model))
        assert report["check"]["verdict"] == "matches"
        shared = unpack_repro(api.get(f"/api/v1/links/{share(api, path)['id']}/repro").body)
        assert sum(map(len, shared.parts().values())) < 101 * MB
        link_id = (link := in_format_1(shared)).id  # which has the weights twice, and is larger than any job's request
        assert api.post_form("/api/v1/links", file=pack_repro(link)).json["id"] == link_id
        assert file.write_bytes(api.get(f"/api/v1/links/{link_id}/repro").body) > 160 * MB

        with proxy_in_front_of(server.url, tmp_path) if shutil.which("caddy") else contextlib.nullcontext(api) as front:
            for door in (api, front):
                assert lowerlab("delete-link", link_id, environment=links).returncode == 0
                assert door.post_form("/api/v1/links", file=file.read_bytes()).json.get("id") == link_id
        assert lowerlab("delete-link", link_id, environment=links).returncode == 0
        with page_at(browser, server.url) as lab:
            lab.wait_until_done()
            lab.page.locator("#file").set_input_files(file)
            lab.page.wait_for_url(f"**/s/{link_id}*", timeout=120_000)
            expect(lab.status).to_contain_text("Matches the reference")
        for where in ([], ["--server", server.url]):
            assert json.loads(lowerlab("run", file, "--json", *where).stdout)["check"]["verdict"] == "matches"
