"""A real, empty Redis."""

import contextlib
import subprocess
import tempfile

from lowerlab.toolchain import redis_server
from tasks.settings import Settings
from tasks.store import RedisStore
from tests.support.processes import wait_for


@contextlib.contextmanager
def running_redis():
    """Gives its URL."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        command = [redis_server(), "--port", "0", "--unixsocket", f"{folder}/redis.sock", "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder) as process:
            try:
                url = f"unix://{folder}/redis.sock"
                wait_for(RedisStore(url, Settings()).is_reachable)
                yield url
            finally:
                process.kill()
