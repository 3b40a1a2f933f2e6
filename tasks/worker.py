"""One Celery worker: `python -m tasks.worker FOLDER DESCRIPTION`, with the peaks' folder and a Worker as JSON.

`lowerlab worker` starts one of these for compiling and one for each device.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import warnings
from pathlib import Path

from celery import signals
from celery.exceptions import SecurityWarning
from kombu.exceptions import OperationalError
from redis import RedisError

from tasks.peaks import PeakFiles
from tasks.queues import TASK, celery_app
from tasks.settings import Settings
from tasks.slot import Slot
from tasks.store import Store
from tasks.store.registry import Worker
from tasks.tuning.dispatch import dispatch_all


def work(worker: Worker, redis_url: str, settings: Settings, peaks: PeakFiles) -> None:
    app = celery_app(redis_url)

    @functools.cache
    def slot() -> Slot:
        """Each of the pool's processes has its own, made after Celery has forked it."""
        return Slot(worker, Store(redis_url, settings), app, peaks)

    def advance(job_id: str) -> None:
        slot().advance(job_id)

    def keep_advertising() -> None:
        store, sender = Store(redis_url, settings), celery_app(redis_url)
        while True:
            with contextlib.suppress(RedisError, OperationalError):
                store.registry.advertise(worker.replace(peaks=peaks.known(worker.devices)))
                dispatch_all(store, sender)
            time.sleep(settings.heartbeat_seconds / 5)

    warnings.simplefilter("ignore", SecurityWarning)  # about running as root; jobs run in children that give that up
    app.task(name=TASK)(advance)
    signals.worker_process_init.connect(lambda **_: slot(), weak=False)
    signals.worker_ready.connect(lambda **_: threading.Thread(target=keep_advertising, daemon=True).start(), weak=False)
    app.set_current()
    app.Worker(
        hostname=worker.name,
        queues=worker.queues,
        concurrency=1 if worker.machines else settings.compile_workers,  # one job at a time keeps timings clean
        pool_cls="prefork",
        loglevel="WARNING",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


if __name__ == "__main__":
    work(
        Worker.model_validate_json(sys.argv[2]),
        os.environ["LOWERLAB_REDIS_URL"],
        Settings.from_environment(),
        PeakFiles(Path(sys.argv[1])),
    )
