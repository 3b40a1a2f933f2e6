"""Where the web server listens, and the names under which it agrees to be reached."""

from __future__ import annotations

import errno
import ipaddress
import os
import re
import socket
from dataclasses import dataclass

import psutil

from lowerlab.notices import MissingService


@dataclass(frozen=True)
class Address:
    host: str
    port: int  # 0 asks for any free port

    @classmethod
    def parse(cls, text: str) -> Address:
        """Read HOST:PORT, [IPV6]:PORT or a bare port, which means loopback."""
        match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]:|([\w.-]*):)?([0-9]{1,5})", text)
        if not match or int(match[3]) > 65535:
            raise ValueError(f"{text!r} is not an address. Write HOST:PORT, such as 127.0.0.1:8000.")
        return cls(match[1] or match[2] or "127.0.0.1", int(match[3]))

    @property
    def is_everywhere(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def is_loopback(self) -> bool:
        """Known without binding. A name counts only if all that it stands for is loopback."""
        try:
            found = socket.getaddrinfo(self.host, None)
        except (OSError, UnicodeError):
            return False
        return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


def listen(address: Address) -> socket.socket:
    """Bound before anything else starts, so that a taken port is known at once."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise MissingService(
                f"port {address.port} on {address.host} is already in use. Stop the program that has it, "
                "or choose another port with `--bind 127.0.0.1:PORT` (0 takes any free one)."
            ) from error
        raise MissingService(
            f"cannot listen on {address.host}:{address.port}: {error}. Try another `--bind`."
        ) from error


def allowed_hosts(address: Address) -> list[str]:
    """Host headers to accept besides loopback's. Any other name may be a stranger's site that resolves to us."""
    names = [name.strip() for name in os.environ.get("LOWERLAB_ALLOWED_HOSTS", "").split(",") if name.strip()]
    if not address.is_everywhere:
        return [*names, address.host]
    entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
    numbers = [
        entry.address.partition("%")[0] for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)
    ]
    return [*names, socket.gethostname(), f"{socket.gethostname().partition('.')[0]}.local", *numbers]
