"""A running child that a kernel has taken over: it replies with whatever the test put in its bundle."""

import json

from tasks.sandbox.channel import Message


def execute(request, send):
    for name in (b"run", b"build", b"time", b"other", b"run") * 20:
        send(Message("step", {"name": name}))
    return {name: bytes.fromhex(part) for name, part in json.loads(request["bundle"]).items()}


USES_DEVICES = True
HANDLERS = {"execute": execute}
