"""Nobody's jobs and results make way for somebody else's. Most workers here are only entries in the registry."""

import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from redis import Redis

from compiler.common.arrays import pack_arrays
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.submission import Submission
from tasks.client import Jobs, QueueFull, UnknownJob
from tasks.settings import Settings
from tasks.store import RedisStore
from tasks.store.registry import Worker
from tests.support.jobs import DOUBLE, error_of, finished, submission
from tests.support.machines import GPU, HOST
from tests.support.processes import Server
from web.app import create_app
from web.link_store.store import LinkStore

MB = 2**20


@pytest.fixture
def jobs(redis_url, monkeypatch):
    monkeypatch.setenv("LOWERLAB_STORE_MB", "16")
    registry = RedisStore(redis_url, Settings(heartbeat_seconds=600)).registry
    registry.advertise(Worker(name="compiler", compiler_digest="", machines=[]))
    registry.advertise(Worker(name="runner", compiler_digest="", machines=[Machine(host=HOST, device=GPU)]))
    return Jobs(redis_url)


def upload(size):
    return Submission(os.urandom(size))


def ended(jobs, given, client):
    job = jobs.submit(given, client=client)
    jobs.cancel(job)
    return job


def is_kept(jobs, job):
    try:
        return bool(jobs.submission(job) and jobs.view(job))
    except UnknownJob:
        return False


def stored_bytes(redis_url):
    redis = Redis.from_url(redis_url)
    return sum(map(redis.strlen, [*redis.keys("lowerlab:blob:*"), *redis.keys("lowerlab:job:*:order")]))


def test_a_visitors_uploads_are_refused_and_evict_nothing(jobs, tmp_path, redis_url):
    others = [jobs.submit(upload(MB), client="ann"), ended(jobs, upload(MB), "ben")]
    web = create_app(redis_url, LinkStore(str(tmp_path))).test_client()
    answers = [web.post("/api/v1/jobs", data={"file": (io.BytesIO(os.urandom(MB)), "model")}) for _ in range(20)]
    assert all(is_kept(jobs, job) for job in others)
    assert [answer.status_code for answer in answers] == [202] * 3 + [429] * 17
    refusal = answers[-1]
    assert "share of the store: 8 MB" in refusal.json["error"] and "LOWERLAB_STORE_MB" in refusal.json["error"]
    assert refusal.headers["Retry-After"] and all(is_kept(jobs, answer.json["id"]) for answer in answers[:3])
    assert is_kept(jobs, jobs.submit(upload(2 * MB), client="cat"))


def test_one_person_can_go_on_editing_and_loses_only_their_own_oldest(jobs, redis_url):
    other = ended(jobs, upload(MB), "ann")
    own = [ended(jobs, upload(MB), "ben") for _ in range(40)]
    assert is_kept(jobs, other)
    assert [is_kept(jobs, job) for job in own] == [False] * 33 + [True] * 7
    assert stored_bytes(redis_url) <= 9 * MB


def test_a_students_models_go_before_the_classs_results_and_never_take_a_waiting_job(jobs):
    waiting = jobs.submit(upload(MB), client="class")
    results = [ended(jobs, upload(5000), "class") for _ in range(50)]
    for _ in range(12):
        ended(jobs, upload(2 * MB), "class")
    assert all(is_kept(jobs, job) for job in (waiting, *results))


def test_what_two_people_sent_stays_while_either_holds_it(jobs):
    model = upload(MB)
    first, second = (ended(jobs, model, client) for client in ("ann", "ben"))
    for _ in range(20):
        ended(jobs, upload(MB), "ann")
    assert jobs.submission(second) == jobs.submission(first) == model


def test_many_addresses_leave_room_for_a_small_job_and_a_large_one_is_told_to_wait(jobs, redis_url):
    kept = [ended(jobs, upload(3 * MB), client) for client in "aabb"]
    kept.append(ended(jobs, upload(2 * MB), "c"))
    with pytest.raises(QueueFull, match=r"Other people's jobs.*16 MB.*LOWERLAB_STORE_MB") as refusal:
        jobs.submit(upload(3 * MB), client="d")
    assert not refusal.value.is_own_doing
    kept.append(jobs.submit(upload(MB // 2), client="d"))
    assert all(is_kept(jobs, job) for job in kept)


def test_a_refused_upload_costs_its_own_address_nothing_either(jobs):
    kept = [ended(jobs, upload(MB), "ann") for _ in range(4)] + [jobs.submit(upload(3 * MB), client="ann")]
    with pytest.raises(QueueFull):
        jobs.submit(upload(3 * MB), client="ann")
    assert all(is_kept(jobs, job) for job in kept)


def test_an_upload_that_could_never_fit_is_rejected_and_not_told_to_wait(jobs):
    job = jobs.submit(upload(5 * MB))
    error = error_of(jobs.view(job).report)
    assert error.code == "limit-exceeded" and "5 MB at once, over the limit of 4 MB" in error.message
    assert is_kept(jobs, job)


def test_a_job_whose_weights_have_expired_keeps_its_text(jobs):
    job = jobs.submit(Submission(b"text"), constants="0" * 64)
    assert (error_of(jobs.view(job).report).code, jobs.submission(job).program) == ("lost", b"text")


def test_options_count_as_uploads_do(jobs, redis_url):
    for seed in range(30):
        ended(jobs, Submission(b"x", Options(seed=seed, records="r" * MB)), "ann")
    assert stored_bytes(redis_url) <= 8 * MB


def test_the_limit_holds_under_many_writers(jobs, redis_url):
    def edit(number):
        try:
            job = jobs.submit(given := upload(MB // 2), client=f"client {number % 3}")
        except QueueFull:
            return True
        is_whole = jobs.submission(job) == given
        jobs.cancel(job)
        return is_whole

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(edit, range(150)))
    assert 8 * MB < stored_bytes(redis_url) <= 16 * MB


def test_a_redis_that_would_evict_is_never_filled_that_far(jobs, redis_url, monkeypatch):
    monkeypatch.delenv("LOWERLAB_STORE_MB")
    redis = Redis.from_url(redis_url)
    redis.config_set("maxmemory", 24 * MB), redis.config_set("maxmemory-policy", "allkeys-lru")
    jobs = Jobs(redis_url)
    waiting = jobs.submit(upload(MB), client="ann")
    for _ in range(60):
        ended(jobs, upload(MB), "ben")
    assert is_kept(jobs, waiting) and redis.info("stats")["evicted_keys"] == 0


def test_the_outputs_of_a_visitors_jobs_evict_only_that_visitors(redis_url, tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLAB_STORE_MB", "8")
    with Server(tmp_path, "worker", environment={"LOWERLAB_REDIS_URL": redis_url}):
        jobs, large = Jobs(redis_url), DOUBLE.replace("64", str(2**17))
        theirs = submission(inputs=pack_arrays({"A": np.arange(64, dtype="float32")}), target="llvm")
        finished(jobs, result := jobs.submit(theirs, client="ann"))
        outputs, own = jobs.outputs(result), []
        for seed in range(18):
            own.append(jobs.submit(submission(large, seed=seed, target="llvm"), client="ben"))
            assert finished(jobs, own[-1]).check.verdict == "matches"
        assert jobs.outputs(result) == outputs and jobs.trace(result).stages and jobs.submission(result) == theirs
        assert jobs.view(jobs.submit(theirs, client="cat")).report.cached
        with pytest.raises(UnknownJob):
            jobs.outputs(own[0])
