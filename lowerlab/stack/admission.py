"""Who may run whose programs: strangers' only where they are confined, and bundles only on their own version."""

from __future__ import annotations

import contextlib
import functools
import os

from redis import RedisError

from lowerlab.notices import MissingService
from lowerlab.stack.address import Address
from tasks import roles
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.store import RedisStore
from tasks.survey import describe_host

_EXPOSED = "lowerlab:exposed"


def exposure(address: Address) -> str:
    """Why a web server there is open to other machines, or nothing if it is not."""
    if not address.is_loopback:
        return f"{address.host} is not a loopback address"
    for name in ("LOWERLAB_PROXIES", "LOWERLAB_ALLOWED_HOSTS"):
        if os.environ.get(name, "").strip() not in ("", "0"):
            return f"{name} says that a proxy lets others in"
    return ""


def declare_exposed(store: RedisStore) -> None:
    """A worker cannot see where its jobs come from, so each exposed web server keeps telling it."""
    with contextlib.suppress(RedisError):
        store.redis.set(_EXPOSED, "", ex=store.settings.heartbeat_seconds)


def require_confinement(because: str, remedy: str) -> None:
    if missing := _missing_protections():
        raise MissingService(
            f"this system lacks {' and '.join(missing)}, and {because}. {remedy}, "
            "or accept the risk with --allow-unconfined or LOWERLAB_ALLOW_UNCONFINED=1."
        )


def check_worker(store: RedisStore, digest: str, allow_unconfined: bool) -> None:
    """Raises if this machine must not take jobs from that Redis. That can change, so it is asked again and again."""
    try:
        workers, is_exposed = store.registry.workers(), store.redis.exists(_EXPOSED)
    except RedisError:
        return
    if is_exposed and not allow_unconfined:
        require_confinement("a web server on this Redis is open to other machines", "Use Linux 5.13 or newer")
    for worker in workers:
        if not worker.machines and worker.compiler_digest != digest:
            raise MissingService(
                f"this machine has another version of lowerlab (compiler {digest[:8]}) than the compile worker on "
                f"{worker.name.partition('@')[2]} ({worker.compiler_digest[:8]}), so neither can run what the other "
                "compiles. Install the same version on both."
            )


@functools.cache
def _missing_protections() -> list[str]:
    with Launcher(roles.RUNNING, Settings()) as launcher, launcher.start_child() as child:
        describe_host(child)
    return child.missing_protections
