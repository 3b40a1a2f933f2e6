import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.results.report import Check, Report
from tasks.repeatable import is_repeatable
from tasks.scheduler import new_step
from tasks.settings import Settings
from tasks.store import RedisStore
from tasks.store.blobs import BlobGone
from tasks.store.cache import cache_key
from tasks.store.events import Event, Order
from tasks.store.registry import Worker
from tasks.store.shares import Holder
from tests.support.machines import GPU, HOST
from tests.support.processes import wait_for

ANN = Holder("ann", "job")
ORDER = Order(program="p", inputs=None, options=Options(dim={"m": 1, "n": 2}), machine=Machine(host=HOST, device=GPU))


@pytest.fixture
def store(redis_url):
    return RedisStore(redis_url, Settings(store_mb=2))


def stored_bytes(store):
    return sum(store.redis.strlen(key) for key in store.redis.keys("lowerlab:blob:*"))


def test_equal_blobs_are_stored_once(store):
    name = store.blobs.put(b"same", ANN)
    assert store.blobs.put(b"same", Holder("ben", "another")) == name
    assert (store.blobs.get(name), stored_bytes(store)) == (b"same", 4)


def test_a_full_share_drops_the_blob_that_was_renewed_longest_ago(store):
    first, second, third = (store.blobs.put(bytes([n]) * 300_000, ANN) for n in range(3))
    store.blobs.renew([first], ANN)
    fourth = store.blobs.put(b"4" * 300_000, ANN)
    with pytest.raises(BlobGone):
        store.blobs.get(second)
    assert [len(store.blobs.get(name)) for name in (first, third, fourth)] == [300_000] * 3


def test_the_accounts_hold_under_many_writers(store):
    def put(number):
        with contextlib.suppress(BlobGone):  # no unfinished job needs it, so it may lose its room before it is written
            store.blobs.put(bytes([number % 50]) * 100_000, ANN)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, range(200)))
    assert stored_bytes(store) == int(store.redis.get("lowerlab:shares:total")) == 1_000_000


def test_a_discarded_blob_frees_its_room_and_spares_its_twin(store):
    first, second = (store.blobs.put(b"x" * 400_000, ANN, private=name) for name in ("first", "second"))
    store.blobs.discard(second, ANN)
    store.blobs.put(b"y" * 400_000, ANN)
    assert store.blobs.get(first) == b"x" * 400_000


def test_an_oversized_blob_is_refused_with_the_limit(store):
    with pytest.raises(DiagnosticError, match=r"1\.1 MB at once, over the limit of 1 MB") as error:
        store.blobs.put(bytes(1_200_000), ANN)
    assert "LOWERLAB_STORE_MB" in error.value.diagnostic.fix


def test_everything_expires(redis_url):
    store = RedisStore(redis_url, Settings(keep_seconds=1, heartbeat_seconds=1))
    store.blobs.put(b"data", ANN)
    store.jobs.create("job", ORDER, Event(state="running", step=""))
    store.cache.put("key", Event(state="done", step=""))
    store.registry.advertise(Worker(name="w", compiler_digest="", machines=[]))
    wait_for(lambda: not store.registry.workers() and store.redis.dbsize() == 6)  # the accounts remain
    ben = Holder("ben", "another")
    store.blobs.discard(store.blobs.put(b"x", ben, private="x"), ben)
    assert set(store.redis.keys()) == {b"lowerlab:shares:total", b"lowerlab:job:another:needs"}
    assert store.redis.get("lowerlab:shares:total") == b"0"


def test_exactly_one_of_many_ends_a_job(store):
    store.jobs.create(job := "job", ORDER, Event(state="running", step="", trace="kept"))
    store.jobs.append(job, pending=[step := new_step(job, ORDER, "compile").replace(is_started=True)])
    assert store.jobs.is_leased(step)
    with ThreadPoolExecutor(8) as pool:
        ends = pool.map(lambda n: store.jobs.append(job, state="done", step=str(n), pending=[]), range(8))
        (winner,) = filter(None, ends)
    assert store.jobs.last(job).event == winner
    assert winner.trace == "kept"
    assert not store.jobs.is_leased(step)


def test_a_change_based_on_an_old_event_is_dropped(store):
    store.jobs.create(job := "job", ORDER, Event(state="running", step="first"))
    old, _ = store.jobs.last(job)
    store.jobs.append(job, step="second")
    assert store.jobs.append(job, after=old, state="done") is None


def test_a_cached_result_that_lost_a_blob_is_a_miss(store):
    report, outputs = (store.blobs.put(data, ANN) for data in (b"report", b"outputs"))
    store.cache.put("key", event := Event(state="done", step="Done", report=report, outputs=outputs))
    assert store.cache.get("key", ANN) == event.replace(cached=True)
    store.blobs.discard(outputs, ANN)
    assert store.cache.get("key", ANN) is None


def test_the_cache_key_covers_all_that_decides_a_result():
    devices = [GPU.replace(driver="2.0"), GPU.replace(profile=GPU.profile.replace(vector_width=8)), None]
    orders = [
        ORDER,
        ORDER.replace(program="q"),
        ORDER.replace(inputs="i"),
        ORDER.replace(options=ORDER.options.replace(seed=1)),
        ORDER.replace(machine=Machine(host=HOST.replace(cpu="other"), device=GPU)),
        *(ORDER.replace(machine=Machine(host=HOST, device=device)) for device in devices),
    ]
    keys = [cache_key(ORDER, ["new compiler"]), *(cache_key(order, ["compiler"]) for order in orders)]
    assert len(set(keys)) == len(keys)


def test_the_cache_key_ignores_spelling():
    respelled = ORDER.replace(options=Options(dim={"n": 2, "m": 1}, device="card"))
    assert cache_key(respelled, ["c", "c"]) == cache_key(ORDER, ["c"])


@pytest.mark.parametrize("code", ["limit-exceeded", "lost", "cancelled", "internal", "crashed"])
def test_passing_faults_are_never_cached(code):
    assert not is_repeatable(Report().stopped("failed", Diagnostic(code=code, message="")))


def test_refusals_and_checked_runs_are_cached_and_unchecked_runs_are_not():
    assert is_repeatable(Report().stopped("rejected", Diagnostic(code="syntax", message="")))
    assert is_repeatable(Report(check=Check(verdict="matches")))
    assert not is_repeatable(Report(check=Check(verdict="skipped")))
