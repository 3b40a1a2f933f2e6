"""The OpenAPI document names every route, and a real server answers as it says."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from compiler.common.arrays import pack_arrays
from tests.support.processes import Server
from tests.web.support import Api
from web.app import create_app
from web.link_store.store import LinkStore

RELU = """@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((4,), "float32")):
        return R.nn.relu(x)
"""
EXCLUDED_CHECKS = [
    "negative_data_rejection",  # the API is lenient by design: "3" is a number, and `dim` may be "n=32"
    "ensure_resource_availability",  # a job that exists need not have an export, nor a link inputs
    "use_after_free",  # DELETE cancels a job, which can then still be read
]


# No schema can say which bytes are a repro file, or that a form's text is JSON, so those two may be refused.
CONFIGURATION = """
[[operations]]
include-method = "POST"
checks.positive_data_acceptance.expected-statuses = ["2xx", "400", "404", "409"]
"""
GENEROUS = {"LOWERLAB_RENDER_SECONDS_PER_MINUTE": "600"}


def test_every_route_is_described(tmp_path):
    app = create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path)))
    document = app.test_client().get("/api/v1/openapi.json").json
    routes = {
        (re.sub("<.*?>", "{}", rule.rule), method.lower())
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule.startswith("/api/v1")
    }
    assert routes == {
        (re.sub("{.*?}", "{}", path), method) for path, each in document["paths"].items() for method in each
    }


def check_with_schemathesis(server, folder, *options):
    """Gives the operations that never succeeded. `schemathesis_hooks.py` puts real ids into requests."""
    api = Api(server.url)
    job, _ = api.finish(api.post_form(source=RELU, inputs=pack_arrays({"x": np.float32([1, -2, 3, -4])})))
    export, _ = api.run(RELU, export=True)
    job_id, export_id = (path.rpartition("/")[2] for path in (job, export))
    link_id = api.post_json({"job": job_id}, path="/api/v1/links").json["id"]
    real = {"job_id": job_id, "link_id": link_id, "export_id": export_id, "source": RELU}
    (folder / "real.json").write_text(json.dumps(real))
    (folder / "schemathesis.toml").write_text(CONFIGURATION)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url.rstrip('/')}/api/v1/openapi.json"]
    command += ["--checks=all", f"--exclude-checks={','.join(EXCLUDED_CHECKS)}", "--request-timeout=60", *options]
    hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py"))}
    done = subprocess.run(command, cwd=folder, env=os.environ | hooks, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    paths = api.get("/api/v1/openapi.json").json["paths"]
    operations = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    return operations - set((folder / "succeeded.txt").read_text().splitlines()) - {"GET /api/v1/openapi.json"}


def test_many_generated_requests_get_the_documented_answers(tmp_path):
    with Server(
        tmp_path, "serve", "--bind", "127.0.0.1:0", environment=GENEROUS | {"LOWERLAB_CLIENT_JOBS": "1000"}
    ) as server:
        assert not check_with_schemathesis(server, tmp_path, "--phases=coverage,fuzzing,stateful", "--max-examples=20")
