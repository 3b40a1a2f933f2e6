"""A worker whose connection to Redis needs longer for one blob than a request, or a lease, may take."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from compiler.common.arrays import pack_arrays, unpack_arrays
from tasks.client import Jobs
from tasks.settings import Settings
from tasks.store import RedisStore, pieces
from tasks.store.blobs import BlobGone
from tasks.store.shares import Holder
from tests.support.jobs import DOUBLE, finished, submission
from tests.support.processes import Server
from tests.support.slow_connection import slow_connection

ANN = Holder("ann", "job")


def test_a_blob_that_takes_longer_than_the_timeout_goes_both_ways(redis_url):
    data = os.urandom(8 << 20)
    with slow_connection(redis_url, 2 << 20) as url:
        blobs = RedisStore(f"{url}?socket_timeout=3", Settings()).blobs
        assert blobs.get(blobs.put(data, ANN)) == data


@pytest.mark.parametrize("size", [0, 1, 2**17, 2**17 + 1, 3 * 2**17, 9_000_001])
def test_writers_of_one_blob_do_not_disturb_each_other(redis_url, size):
    store, data = RedisStore(redis_url, Settings()), os.urandom(size)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: store.blobs.get(store.blobs.put(data, ANN)), range(8))) == {data}
    (key,) = store.redis.keys("lowerlab:blob:*")
    assert store.redis.ttl(key) > 0


def test_a_blob_that_goes_in_mid_transfer_is_never_seen_in_part(redis_url, monkeypatch):
    store, data, spans = RedisStore(redis_url, Settings()), os.urandom(1 << 20), pieces._spans
    name = store.blobs.put(data, ANN, private="bundle")

    def interrupted(start, size):
        for span in spans(start, size):
            yield span
            store.blobs.discard(name, ANN)

    monkeypatch.setattr(pieces, "_spans", interrupted)
    with pytest.raises(BlobGone):
        store.blobs.get(name)
    with pytest.raises(BlobGone):
        store.blobs.put(data, ANN, private="bundle")
    assert store.redis.keys("lowerlab:blob:*") == []


def test_a_remote_worker_fetches_a_large_job_and_sends_back_its_outputs(redis_url, tmp_path, monkeypatch):
    """On this connection the bundle takes longer than the socket's timeout, and the outputs longer than a lease."""
    monkeypatch.setenv("LOWERLAB_HEARTBEAT_SECONDS", "5")
    values = np.arange(3 << 18, dtype="float32")
    job = submission(DOUBLE.replace("64", str(values.size)), inputs=pack_arrays({"A": values}), target="llvm")
    with (
        slow_connection(redis_url, 1 << 19) as url,
        Server(tmp_path / "near", "worker", "--only", "compile", environment={"LOWERLAB_REDIS_URL": redis_url}),
        Server(tmp_path / "far", "worker", "--only", "run", environment={"LOWERLAB_REDIS_URL": url}),
    ):
        jobs = Jobs(redis_url)
        report = finished(jobs, job_id := jobs.submit(job))
        assert (report.status, report.diagnostics) == ("ok", [])
        np.testing.assert_array_equal(unpack_arrays(jobs.outputs(job_id))["B"], values * 2)
        assert "retried" not in jobs.statistics().events
