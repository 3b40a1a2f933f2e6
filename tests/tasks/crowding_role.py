"""A role whose children start a bounded number of threads and processes, each of them small."""

import os
import threading
import time

kept = []


def crowd(request, send):
    """`processes` in all, each with `threads` and `own_mb`, after the first has taken `shared_mb`."""
    amounts = {name: int(request.get(name, 0)) for name in ("processes", "threads", "own_mb", "shared_mb", "seconds")}
    kept.append(b"s" * (amounts["shared_mb"] << 20))
    is_helper = any(os.fork() == 0 for _ in range(amounts["processes"] - 1))
    kept.append(b"o" * (amounts["own_mb"] << 20))
    threading.stack_size(2**16)
    for _ in range(amounts["threads"]):
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
    time.sleep(60 if is_helper else amounts["seconds"])
    return {}


def warm_up():
    pass


USES_DEVICES = True  # so that, as for a driver, no limit on address space steps in
HANDLERS = {"crowd": crowd}
