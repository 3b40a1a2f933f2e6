"""A role whose children misbehave on request, as a faulty kernel might. It touches only what a test hands it."""

import os
import signal
import socket
import subprocess
from pathlib import Path

from tasks.sandbox.channel import Message

memory = []


def attempt(action):
    def handler(request, send):
        try:
            action(request["path"].decode())
        except PermissionError:
            return {"allowed": b"no"}
        return {"allowed": b"yes"}

    return handler


def connect(path):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)


def spin(request, send):
    send(Message("progress", {"pid": b"%d" % os.getpid(), "folder": os.getcwdb()}))
    while True:
        pass


def start_helper(request, send):
    return {"pid": b"%d" % subprocess.Popen(["sleep", "600"]).pid}


def hoard(request, send):
    for _ in range(40):
        memory.append(b"x" * 10_000_000)
    spin(request, send)


def crash(request, send):
    os.write(2, b"last words")
    signal.raise_signal(signal.SIGSEGV)


def remember(request, send):
    memory.append(request["text"])
    Path("note").write_bytes(request["text"])
    return {"memory": b" ".join(memory), "folder": os.getcwdb()}


def warm_up():
    memory.append(b"warm")


USES_DEVICES = False
HANDLERS = {
    "read": attempt(lambda path: Path(path).read_bytes()),
    "write": attempt(lambda path: Path(path).write_bytes(b"changed")),
    "chmod": attempt(lambda path: os.chmod(path, 0o777)),
    "remove": attempt(os.remove),
    "connect": attempt(connect),
    "echo": lambda request, send: request,
    "environment": lambda request, send: {name: value.encode() for name, value in os.environ.items()},
    "fill-disk": lambda request, send: Path("large").write_bytes(bytes(3_000_000)),
    "raise": lambda request, send: 1 / 0,
    "spin": spin,
    "start-helper": start_helper,
    "hoard": hoard,
    "crash": crash,
    "remember": remember,
}
