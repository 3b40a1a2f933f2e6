"""A slow line to a Redis that a test has started."""

import contextlib
import socket
import threading
import time

_CHUNK_BYTES = 2**14


@contextlib.contextmanager
def slow_connection(redis_url, bytes_per_second):
    """Gives a URL on loopback for the Redis on a Unix socket.

    Like a proxy that buffers, it passes on whatever has come only once the line would have carried all of it.
    """
    connections = []

    def carry(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(_CHUNK_BYTES):
                time.sleep(len(data) / bytes_per_second)
                with contextlib.suppress(BlockingIOError):
                    while more := source.recv(_CHUNK_BYTES, socket.MSG_DONTWAIT):
                        time.sleep(len(more) / bytes_per_second)
                        data += more
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
                connections.extend([near, far])
                far.connect(redis_url.removeprefix("unix://"))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{listener.getsockname()[1]}/0"
        finally:
            for each in (listener, *connections):
                with each, contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
