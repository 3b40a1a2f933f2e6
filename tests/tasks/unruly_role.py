"""A role whose children misbehave on request, as a faulty kernel might. It touches only what a test hands it."""

import os
import signal
import subprocess
import time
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


def helper_hoards(request, send):
    if os.fork() == 0:
        hoard(request, lambda progress: None)
    time.sleep(60)


def make_files(count, size, *, delete=False):
    def handler(request, send):
        os.makedirs("some/depth")
        for number in range(count):
            memory.append(os.open(f"some/depth/{number}", os.O_CREAT | os.O_WRONLY))
            if delete:
                os.remove(f"some/depth/{number}")
            os.write(memory[-1], os.urandom(size))
            if not delete:
                os.close(memory.pop())
        time.sleep(60)

    return handler


def leave_orphans(request, send):
    subprocess.run(["sh", "-c", "sleep 60 & sleep 60 & sleep 60 & sleep 60 &"], check=True)
    time.sleep(60)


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
    "remove": attempt(os.remove),
    "echo": lambda request, send: request,
    "environment": lambda request, send: {name: value.encode() for name, value in os.environ.items()},
    "fill-disk": lambda request, send: Path("large").write_bytes(bytes(3_000_000)),
    "raise": lambda request, send: 1 / 0,
    "spin": spin,
    "start-helper": start_helper,
    "hoard": hoard,
    "helper-hoards": helper_hoards,
    "many-files": make_files(8, 900_000),
    "empty-files": make_files(1100, 0),
    "deleted-files": make_files(8, 900_000, delete=True),
    "orphans": leave_orphans,
    "crash": crash,
    "remember": remember,
}
