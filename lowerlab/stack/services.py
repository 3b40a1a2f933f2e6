"""How each part of the service is started, and how we know that it works."""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import socket
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import httpx
from redis import RedisError

from compiler.job.choose import choose_device
from compiler.job.machine import Device, Host, Machine
from lowerlab.home import lesson_folder, peaks_folder
from lowerlab.links import link_store
from lowerlab.notices import say, warn_if_unconfined
from lowerlab.stack.address import Address, allowed_hosts
from lowerlab.stack.supervisor import Service, Supervisor, python_module
from lowerlab.toolchain import redis_server, set_up_opencl
from tasks import roles
from tasks.repeatable import compiler_digest
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings, variable
from tasks.store import RedisStore
from tasks.store.registry import Worker
from tasks.survey import describe_host


def start_redis(supervisor: Supervisor, folder: Path, settings: Settings) -> str:
    """A Redis that only this user can reach and that writes nothing to disk. Gives its URL."""
    path = folder / "redis.sock"
    options = {"port": "0", "unixsocket": path, "unixsocketperm": "700", "save": "", "dir": folder}
    options["logfile"] = folder / "redis.log"
    arguments = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    supervisor.start(Service("Redis", [str(redis_server()), *arguments]))
    url = f"unix://{path}"
    store = RedisStore(url, settings)
    supervisor.wait_for(store.is_reachable, "Redis")
    return url


def check_web_settings() -> None:
    """So that a wrong one is reported in a sentence, and not by a server that dies."""
    link_store()
    lesson_folder()


def start_web_server(supervisor: Supervisor, listener: socket.socket, asked: Address, redis_url: str) -> str:
    """Gives its URL, once it answers."""
    address = replace(asked, port=listener.getsockname()[1])
    if not address.is_loopback and not os.environ.get("LOWERLAB_TOKEN"):
        say("anyone who can reach this address can run programs on the workers. LOWERLAB_TOKEN makes it private.")
    command = python_module("lowerlab.stack.web_server", str(listener.fileno()), *allowed_hosts(address))
    supervisor.start(Service("the web server", command, {"LOWERLAB_REDIS_URL": redis_url}, [listener.fileno()]))
    supervisor.wait_for(lambda: _answers(address), "the web server")
    return address.url


class Workers:
    """This machine's Celery workers."""

    def __init__(self, supervisor: Supervisor, redis_url: str, settings: Settings) -> None:
        self._supervisor = supervisor
        self._redis_url = redis_url
        self._settings = settings
        self._registry = RedisStore(redis_url, settings).registry
        self._names: set[str] = set()
        self.digest = compiler_digest()

    def start(
        self, *, compiling: bool, running: bool, wanted_devices: Sequence[str] = (), scripts: bool = False
    ) -> None:
        """Returns when all of them are listed, and a child of each kind has been seen to work.

        With `scripts`, the compile worker executes them even if its settings do not say so.
        """
        missing_protections: list[str] = []
        if compiling:
            self._start_worker("the compile worker", [], {variable("scripts"): "1"} if scripts else {})
        if running:
            missing_protections = self._start_device_workers(wanted_devices)
        if compiling:
            with Launcher(roles.COMPILING, self._settings) as launcher, launcher.start_child() as child:
                describe_host(child)
            missing_protections = child.missing_protections
        warn_if_unconfined(missing_protections)
        self._supervisor.wait_for(self._are_listed, "the workers")

    def withdraw(self) -> None:
        """Spare the pages the wait for our entries to expire."""
        with contextlib.suppress(RedisError):
            for name in self._names:
                self._registry.withdraw(name)

    def _start_device_workers(self, wanted: Sequence[str]) -> list[str]:
        with Launcher(roles.RUNNING, self._settings) as launcher:
            drivers, found = set_up_opencl(launcher)
        for device in found.devices:
            if device.id in found.faults:
                say(
                    f"leaving out {device.name}, which failed its self-test: {found.faults[device.id]}", logging.WARNING
                )
        devices = list({device.id: device for device in (choose_device(found.working, w) for w in wanted)}.values())
        for machines in machines_by_worker(found.host, devices or found.working, with_host=not wanted):
            names = " and ".join(machine.device.name if machine.device else "--target llvm" for machine in machines)
            say(f"starting a worker for {names}")
            self._start_worker(f"the worker for {names}", machines, drivers.environment)
        return found.missing_protections

    def _start_worker(self, title: str, machines: list[Machine], environment: Mapping[str, str]) -> None:
        name = f"{secrets.token_hex(4)}@{socket.gethostname()}"
        worker = Worker(name=name, compiler_digest=self.digest, machines=machines)
        command = python_module("tasks.worker", str(peaks_folder()), worker.model_dump_json(exclude_defaults=True))
        self._supervisor.start(Service(title, command, {**environment, "LOWERLAB_REDIS_URL": self._redis_url}))
        self._names.add(name)

    def _are_listed(self) -> bool:
        try:
            return self._names <= {worker.name for worker in self._registry.workers()}
        except RedisError:
            return False


def machines_by_worker(host: Host, devices: Sequence[Device], *, with_host: bool) -> list[list[Machine]]:
    """The machines of each worker. All that run on the processor share one, or they would spoil each other's times."""
    machines = [Machine(host=host, device=device) for device in devices]
    apart = [machine for machine in machines if machine.device and machine.device.kind in ("gpu", "accelerator")]
    together = [machine for machine in machines if machine not in apart] + ([Machine(host=host)] if with_host else [])
    return [[machine] for machine in apart] + ([together] if together else [])


def _answers(address: Address) -> bool:
    try:
        return bool(httpx.get(f"{address.url}/healthz", timeout=1, trust_env=False).content)
    except httpx.HTTPError:
        return False
