"""Links in object storage: real web processes, and conda-forge's MinIO on loopback. It needs the extra `s3`."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest

from lowerlab import conda
from tests.support.processes import lowerlab, wait_for
from tests.web.link_store.test_link_faults import MB, is_whole, link_with, upload, web_process
from tests.web.links.test_links import DOUBLE, share
from tests.web.support import Api

pytestmark = pytest.mark.long

KEY, SECRET = "dummy-key", "dummy-secret"
STORE = "s3://links/lab"


@pytest.fixture
def minio(tmp_path):
    """Its process, and the environment that points a server at it and at nothing else."""
    pytest.importorskip("s3fs", reason="This test needs the extra `s3`: `pip install '.[s3]'`.")
    program = shutil.which("minio") or conda.install("minio", ["minio-server"], "Put `minio` on PATH.") / "bin/minio"
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (tmp_path / "data" / "links").mkdir(parents=True)  # a folder is a bucket
    own = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = [program, "server", "--quiet", "--address", address, tmp_path / "data"]
    environment = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "FSSPEC_S3_ENDPOINT_URL": f"http://{address}",
    }

    def is_ready():
        with contextlib.suppress(OSError):
            return Api(f"http://{address}").get("/minio/health/cluster").status == 200

    with subprocess.Popen(command, env=own | {"HOME": str(tmp_path), "PATH": os.defpath}) as process:
        try:
            wait_for(is_ready)
            yield process, environment
        finally:
            process.kill()


def test_two_servers_share_a_bucket_and_its_limit(minio, playground, tmp_path):
    environment = minio[1] | {"LOWERLAB_LINK_STORE_MB": "5"}
    one, other = (web_process(tmp_path / name, playground, STORE, **environment) for name in "ab")
    with one, other:
        first, second = Api(one.url), Api(other.url)
        shared = share(first, first.run(DOUBLE)[0])["id"]
        assert is_whole(second, shared) and second.get(f"/s/{shared}/present").status == 200

        links = [link_with(bytes([n]) * 2 * MB) for n in range(3)]
        assert second.get(f"/s/{links[0].id}").status == 404  # which it must not remember
        assert [upload(api, link).status for api, link in zip((first, second, first), links, strict=True)] == [
            201,
            201,
            503,
        ]
        assert second.get(f"/api/v1/links/{links[0].id}").json["uploaded"] is True

        deleted = lowerlab("delete-link", links[0].id, environment=environment | {"LOWERLAB_LINKS": STORE})
        assert deleted.returncode == 0, deleted.stderr
        assert second.get(f"/s/{links[0].id}").status == 404 and is_whole(first, links[1].id)
        assert upload(first, links[2]).status == 201


def assert_unavailable(api, link):
    for answer in (upload(api, link), api.get(f"/api/v1/links/{link.id}"), api.get(f"/s/{link.id}")):
        assert answer.status == 503 and b"The store of links cannot be used" in answer.body
        assert SECRET.encode() not in answer.body and b"127.0.0.1" not in answer.body


@pytest.mark.parametrize(
    ("store", "wrong"), [(STORE, {"AWS_SECRET_ACCESS_KEY": "dummy-but-wrong"}), ("s3://no-such-bucket/lab", {})]
)
def test_a_store_that_refuses_is_unavailable_and_not_empty(minio, playground, tmp_path, store, wrong):
    with web_process(tmp_path, playground, store, **minio[1] | wrong) as server:
        assert_unavailable(Api(server.url), link_with(b"w"))


def test_a_store_that_hangs_or_dies_is_unavailable_and_jobs_still_run(minio, playground, tmp_path):
    (process, environment), link = minio, link_with(b"w")
    with web_process(tmp_path, playground, STORE, **environment) as server:
        api = Api(server.url)
        assert upload(api, link).status == 201
        process.send_signal(signal.SIGSTOP)
        assert_unavailable(api, link)
        process.send_signal(signal.SIGCONT)
        assert is_whole(api, link.id)
        process.kill()
        assert_unavailable(api, link)
        assert api.run(DOUBLE)[1]["status"] == "ok"
