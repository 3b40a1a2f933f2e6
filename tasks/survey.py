"""What this machine can run programs on. Children find out, because drivers crash and do not survive a fork."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from compiler.job.machine import Device, Host
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Child, ChildStopped, Died, OutOfTime
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings

_DEFAULT_LIMITS = Settings()  # a driver is not to be judged faulty because the limits on jobs are tight


@dataclass(frozen=True)
class Survey:
    host: Host
    devices: list[Device]
    faults: dict[str, str]  # by id, for the devices that failed their self-test
    missing_protections: list[str]

    @property
    def working(self) -> list[Device]:
        return [device for device in self.devices if device.id not in self.faults]


def describe_host(child: Child) -> Host:
    return Host.model_validate_json(child.ask(Message("host"))["host"])


def list_devices(child: Child) -> list[Device]:
    """A driver that crashes or hangs as it loads offers none."""
    try:
        return [Device.model_validate(fields) for fields in json.loads(child.ask(Message("devices"))["devices"])]
    except (Died, OutOfTime):
        return []


def self_test_request(device: Device) -> Message:
    return Message("self-test", {"device": device.id.encode()})


def survey(launcher: Launcher, environment: Mapping[str, str]) -> Survey:
    """List the devices that `environment` offers, and try a real kernel on each."""
    with launcher.start_child(environment, _DEFAULT_LIMITS) as child:
        host, devices = describe_host(child), list_devices(child)
    faults = {device.id: fault for device in devices if (fault := _self_test(launcher, environment, device))}
    return Survey(host, devices, faults, child.missing_protections)


def _self_test(launcher: Launcher, environment: Mapping[str, str], device: Device) -> str:
    with launcher.start_child(environment, _DEFAULT_LIMITS) as child:
        try:
            return child.ask(self_test_request(device)).get("fault", b"").decode()
        except Died as death:
            return f"The driver crashed on a small kernel. {death.log}".strip()
        except ChildStopped:
            return "The driver ran out of time or memory on a small kernel."
