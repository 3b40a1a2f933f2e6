"""The files in deploy/, set up for loopback as an operator sets them up for a server."""

import contextlib
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lowerlab.toolchain import redis_server
from tasks.settings import Settings
from tasks.store import RedisStore
from tests.support.processes import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"


@dataclass
class SecureRedis:
    url: str  # as a worker elsewhere is given it
    plain_url: str  # as the containers are
    password: str


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def configured(folder, site="127.0.0.1"):
    """A copy of deploy/ in which `configure` has run."""
    copy = shutil.copytree(DEPLOY, folder / "deploy", ignore=shutil.ignore_patterns(".env", "secrets"))
    subprocess.run([copy / "configure", site, "internal"], check=True, capture_output=True)
    return copy


@contextlib.contextmanager
def secure_redis(deploy):
    """A Redis on the Compose file's configuration, with only its places changed."""
    tls_port, port = free_port(), free_port()
    url = (deploy / "secrets/worker.env").read_text().split("'")[1]
    url = url.replace(":6380/", f":{tls_port}/").replace("/etc/lowerlab", str(deploy / "secrets"))
    password = (deploy / ".env").read_text().split("REDIS_PASSWORD=")[1].strip()
    text = (deploy / "redis.conf").read_text().replace("/run/secrets", "secrets").replace("dir /data", "")
    (deploy / "here.conf").write_text(f"{text}bind 127.0.0.1\nport {port}\ntls-port {tls_port}\n")
    command = [redis_server(), "here.conf", "--requirepass", password]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=deploy) as process:
        try:
            wait_for(RedisStore(url, Settings()).is_reachable, seconds=20)
            yield SecureRedis(url, f"redis://:{password}@127.0.0.1:{port}/0", password)
        finally:
            process.kill()
