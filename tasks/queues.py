"""The Celery app and its queues. A message only wakes a worker; the jobs and their order are in the store."""

from __future__ import annotations

import hashlib
import socket
from urllib.parse import parse_qs, urlsplit

from celery import Celery

from compiler.job.machine import Machine
from tasks.settings import SettingsError

NEXT_JOB = "lowerlab.next_job"  # takes a queue's name
NEXT_TURN = "lowerlab.next_turn"  # takes that and a search's id
COMPILE_QUEUE = "lowerlab.compile"

# A waiting worker only listens. Without probes, it would never learn that the network had dropped its connection.
_PROBES = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_KEEPALIVE = {getattr(socket, name): value for name, value in _PROBES.items() if hasattr(socket, name)}


def run_queue(machine: Machine) -> str:
    """Workers share a queue only if code built for one is right for the other: same device, driver and processor."""
    digest = hashlib.sha256(machine.model_dump_json().encode()).hexdigest()[:8]
    return f"lowerlab.run.{machine.device.id if machine.device else 'host'}.{digest}"


def celery_app(redis_url: str) -> Celery:
    app = Celery("lowerlab", set_as_current=False, fixups=[])
    url = broker_url(redis_url)
    app.conf.update(
        broker_read_url=url,  # unlike `broker_url`, these two do not yield to another project's CELERY_BROKER_URL
        broker_write_url=url,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_acks_late=False,  # a job that kills its worker must not come back to kill the next
        worker_disable_prefetch=True,  # a busy worker leaves waiting jobs to others
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
            "socket_keepalive_options": _KEEPALIVE,
        },
    )
    return app


def broker_url(redis_url: str) -> str:
    """Celery and redis-py spell a Unix socket's address differently."""
    parts = urlsplit(redis_url)
    if parts.scheme == "unix":
        database = parse_qs(parts.query).get("db", ["0"])[0]
        return f"redis+socket://{parts.netloc}{parts.path}?virtual_host={database}"
    if parts.scheme == "rediss" and "ssl_cert_reqs" not in parts.query:  # or Celery would accept any certificate
        return f"{redis_url}{'&' if parts.query else '?'}ssl_cert_reqs=required"
    if parts.scheme not in ("redis", "rediss"):
        raise SettingsError("LOWERLAB_REDIS_URL must start with redis://, rediss:// or unix://.")
    return redis_url
