"""A child's own side: it takes on a role, confines itself, and answers its parent's requests."""

from __future__ import annotations

import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, Protocol, cast

from compiler.common import limits
from compiler.engines.installed import offer
from compiler.job.engines import InstalledEngine
from tasks.sandbox import linux
from tasks.sandbox.channel import Channel, ChannelClosed, Message, Send
from tasks.sandbox.confine import confine
from tasks.sandbox.drivers import drivers, show_to_loader
from tasks.settings import Settings

Handler = Callable[[dict[str, Any], Send], dict[str, bytes]]  # it is given bytes, and any files that were lent


class Role(Protocol):
    """A module that says what children can do."""

    USES_DEVICES: bool
    HANDLERS: Mapping[str, Handler]  # by kind of request; each may send progress, and returns the reply's parts

    def warm_up(self) -> None:
        """Do once, before any fork, what every child would otherwise do on first use."""


def load_role(name: str, *, warm: bool) -> Role:
    gc.disable()
    role = cast(Role, importlib.import_module(name))
    if warm:
        role.warm_up()
    gc.freeze()  # a forked child's collector would otherwise touch, and so copy, every inherited page
    gc.enable()
    return role


def run_child(connection: socket.socket, role: Role, scratch: Path) -> NoReturn:
    try:
        os.setpgid(0, 0)
        linux.signal_when_orphaned(signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, and the parent would not learn the cause
        connection.set_inheritable(False)
        connection.setblocking(True)
        _answer_requests(Channel(connection), role, scratch)
    except ChannelClosed:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _answer_requests(channel: Channel, role: Role, scratch: Path) -> NoReturn:
    start = channel.receive().parts
    os.environ.update(json.loads(start["environment"]))
    private = [Path(place) for place in json.loads(start["private"])]
    limits.enforce(settings := Settings(**json.loads(start["settings"])))
    offer(engines := [InstalledEngine(**fields) for fields in json.loads(start["engines"])])
    of_engines = [Path(place) for engine in engines for place in engine.places]
    offered = drivers()  # while the folders can still be listed
    missing = confine(scratch, settings, role.USES_DEVICES, private, of_engines)
    show_to_loader(offered, scratch)
    facts = {"pid": b"%d" % os.getpid(), "scratch": bytes(scratch), "missing": json.dumps(missing).encode()}
    channel.send(Message("reply", facts))
    while True:
        request = channel.receive_with_files()
        contents = request.parts | request.files
        parts = {} if request.kind == "ping" else role.HANDLERS[request.kind](contents, channel.send)
        channel.send(Message("reply", parts))


if __name__ == "__main__":
    descriptor, folder, role_name = sys.argv[1:]
    run_child(socket.socket(fileno=int(descriptor)), load_role(role_name, warm=False), Path(folder))
