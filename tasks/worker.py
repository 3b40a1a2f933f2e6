"""One Celery worker: `python -m tasks.worker FOLDER DESCRIPTION`, with the peaks' folder and a Worker as JSON.

`lowerlab worker` starts one of these for compiling and one for each device.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from celery import signals
from celery.exceptions import SecurityWarning
from kombu.exceptions import OperationalError
from redis import RedisError

from tasks.dispatcher import Dispatcher
from tasks.logs import set_up_logging
from tasks.peaks import PeakFiles
from tasks.queues import NEXT_JOB, NEXT_TURN, celery_app
from tasks.settings import Settings
from tasks.slot import Slot
from tasks.store import RedisStore
from tasks.store.registry import Worker

logger = logging.getLogger("tasks.worker")


def work(worker: Worker, redis_url: str, settings: Settings, peaks: PeakFiles) -> None:
    app = celery_app(redis_url)

    @functools.cache
    def slot() -> Slot:
        """Each of the pool's processes has its own, made after Celery has forked it."""
        return Slot(worker, RedisStore(redis_url, settings), app, peaks)

    def next_job(queue: str) -> None:
        with _outliving_redis():
            slot().next_job(queue)

    def next_turn(queue: str, job_id: str) -> None:
        with _outliving_redis():
            slot().next_job(queue)  # so that any number of searches keep an ordinary job waiting for just one turn
            slot().next_turn(job_id)

    def keep_advertising() -> None:
        store = RedisStore(redis_url, settings)
        dispatcher = Dispatcher(store, celery_app(redis_url))
        while True:
            with contextlib.suppress(RedisError, OperationalError):
                store.registry.advertise(worker.replace(peaks=peaks.known(worker.devices)))
                dispatcher.tend_all()
            time.sleep(settings.heartbeat_seconds / 5)

    warnings.simplefilter("ignore", SecurityWarning)  # about running as root; jobs run in children that give that up
    signals.setup_logging.connect(lambda **_: set_up_logging(), weak=False)  # or Celery puts in its own handlers
    app.task(name=NEXT_JOB)(next_job)
    app.task(name=NEXT_TURN)(next_turn)
    signals.worker_process_init.connect(lambda **_: slot(), weak=False)
    signals.worker_ready.connect(lambda **_: threading.Thread(target=keep_advertising, daemon=True).start(), weak=False)
    app.set_current()
    app.Worker(
        hostname=worker.name,
        queues=worker.queues,
        concurrency=1 if worker.machines else settings.compile_workers,  # one job at a time keeps timings clean
        pool_cls="prefork",
        redirect_stdouts=False,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


@contextlib.contextmanager
def _outliving_redis() -> Iterator[None]:
    try:
        yield
    except (RedisError, OperationalError) as error:
        logger.warning("Redis cannot be reached, so the job in hand is left to be tried again: %s", error)


if __name__ == "__main__":
    work(
        Worker.model_validate_json(sys.argv[2]),
        os.environ["LOWERLAB_REDIS_URL"],
        Settings.from_environment(),
        PeakFiles(Path(sys.argv[1])),
    )
