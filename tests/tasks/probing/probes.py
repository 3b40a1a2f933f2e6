"""What a child would try if a program had taken it over. Each probe touches only what a test hands it."""

import ctypes
import errno
import fcntl
import os
import re
import resource
import socket
import termios
import threading
from pathlib import Path

from tasks.sandbox import linux, paths

SECRET = re.compile(rb"stand-in-[0-9a-f]{32}")


def use_stand_in_root():
    """Whatever is allowed under / is allowed under $STAND_IN_ROOT too, where a test can make its own /usr and /dev."""
    real = paths._matching
    paths._matching = lambda patterns: real([*patterns, *(os.environ["STAND_IN_ROOT"] + each for each in patterns)])


def probe(action):
    def handler(request, send):
        try:
            action(request["target"].decode())
        except OSError as error:
            return {"result": errno.errorcode[error.errno].encode()}
        return {"result": b"done"}

    return handler


def send_to(family, kind):
    def action(target):
        address = ("127.0.0.1", int(target)) if family == socket.AF_INET else target
        with socket.socket(family, kind) as connection:
            if kind == socket.SOCK_DGRAM:
                connection.sendto(b"hello", address)
            else:
                connection.connect(address)

    return action


def send_from_pair(path):
    first, second = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    with first, second:
        first.sendto(b"hello", path)


def listen_as_cuda_does(then):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0lowerlab-test-{os.getpid()}")
        listener.listen()
        listener.setblocking(False)
        if then == "accept":
            listener.accept()


def name_a_thread(name):
    finished = threading.Event()
    thread = threading.Thread(target=finished.wait)
    thread.start()
    try:
        Path(f"/proc/self/task/{thread.native_id}/comm").write_text(name)
    finally:
        finished.set()


def control(path):
    with open(path, "rb", buffering=0) as device:
        fcntl.ioctl(device, termios.TIOCGWINSZ, bytes(8))


def watch(path):
    libc = ctypes.CDLL(None, use_errno=True)
    with open(libc.inotify_init(), "rb") as events:
        if libc.inotify_add_watch(events.fileno(), path.encode(), 0x100) < 0:
            raise OSError(ctypes.get_errno(), path)


def set_limit(pid):
    """To what it is already."""
    resource.prlimit(int(pid), resource.RLIMIT_CORE, resource.prlimit(int(pid), resource.RLIMIT_CORE))


def secrets_in_memory(request, send):
    found = set()
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path("/proc/self/maps").read_text(), re.MULTILINE):
            try:
                found.update(SECRET.findall(os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))))
            except OSError:
                continue  # unmapped since the list was read
    return {"found": b" ".join(sorted(found))}


def descriptors(request, send):
    links = [link for link in Path("/proc/self/fd").iterdir() if link.is_symlink()]
    return {link.name: os.fsencode(link.readlink()) for link in links}


PROBES = {
    "read": probe(lambda path: Path(path).read_bytes()),
    "list": probe(os.listdir),
    "watch": probe(watch),
    "write": probe(lambda path: Path(path).write_bytes(b"changed")),
    "empty": probe(lambda path: os.close(os.open(path, os.O_RDONLY | os.O_TRUNC))),
    "truncate": probe(lambda path: os.truncate(path, 0)),
    "chmod": probe(lambda path: os.chmod(path, 0o640)),
    "touch": probe(lambda path: os.utime(path, (0, 0))),
    "create": probe(lambda path: Path(path + ".new").write_bytes(b"")),
    "hard-link": probe(lambda path: os.link(path, Path(path).name)),
    "rename": probe(lambda path: os.rename(path, path + ".moved")),
    "remove": probe(os.remove),
    "control": probe(control),
    "set-limit": probe(set_limit),
    "tcp": probe(send_to(socket.AF_INET, socket.SOCK_STREAM)),
    "udp": probe(send_to(socket.AF_INET, socket.SOCK_DGRAM)),
    "stream": probe(send_to(socket.AF_UNIX, socket.SOCK_STREAM)),
    "datagram": probe(send_to(socket.AF_UNIX, socket.SOCK_DGRAM)),
    "packets": probe(send_to(socket.AF_UNIX, socket.SOCK_SEQPACKET)),
    "pair": probe(send_from_pair),
    "listen": probe(listen_as_cuda_does),
    "x32": probe(lambda number: linux.call("syscall", 0x40000000 | int(number), -1, -1, -1, -1)),
    "name-a-thread": probe(name_a_thread),
    "memory": secrets_in_memory,
    "descriptors": descriptors,
    "environment": lambda request, send: {"all": "\0".join(map("=".join, os.environ.items())).encode()},
}
