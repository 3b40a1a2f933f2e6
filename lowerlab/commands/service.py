"""`lowerlab serve`, `web` and `worker`."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import click

from lowerlab.notices import MissingService, say
from lowerlab.stack.address import Address, listen
from lowerlab.stack.supervisor import Supervisor
from tasks.settings import Settings, SettingsError

_bind_option = click.option(
    "--bind",
    "address",
    type=Address.parse,
    default="127.0.0.1:8000",
    metavar="HOST:PORT",
    show_default=True,
    help="Where to listen. Port 0 takes any free one.",
)


@click.command()
@_bind_option
def serve(address: Address) -> None:
    """Serve the playground: web server, workers and a private Redis."""
    settings = Settings.from_environment()
    with listen(address) as listener, _socket_folder() as folder, Supervisor() as supervisor:
        from lowerlab.stack.services import Workers, start_redis, start_web_server

        redis_url = start_redis(supervisor, Path(folder), settings)
        say(f"started a private Redis at {redis_url}")
        Workers(supervisor, redis_url, settings).start(compiling=True, running=True)
        _announce(start_web_server(supervisor, listener, address, redis_url))  # last: a page that loads can be used
        supervisor.keep_running()


@click.command()
@_bind_option
def web(address: Address) -> None:
    """Serve the pages and the API alone, on LOWERLAB_REDIS_URL."""
    from lowerlab.stack.services import start_web_server

    redis_url, is_reachable = _shared_redis(Settings.from_environment())
    if not is_reachable:
        say("the Redis at LOWERLAB_REDIS_URL does not answer. Jobs will be refused until it does.")
    with listen(address) as listener, Supervisor() as supervisor:
        _announce(start_web_server(supervisor, listener, address, redis_url))
        supervisor.keep_running()


@click.command()
@click.option("--only", type=click.Choice(["compile", "run"]), help="Do just that step of each job. Default: both.")
@click.option("--device", "devices", metavar="NAME", multiple=True, help="Offer only this device. May be repeated.")
def worker(only: str | None, devices: tuple[str, ...]) -> None:
    """Compile and run jobs from LOWERLAB_REDIS_URL."""
    from compiler.job.diagnostic import DiagnosticError
    from lowerlab.stack.services import Workers

    if devices and only == "compile":
        raise click.UsageError("A worker that only compiles uses no --device.")
    settings = Settings.from_environment()
    redis_url, is_reachable = _shared_redis(settings)
    if not is_reachable:
        raise MissingService("the Redis at LOWERLAB_REDIS_URL does not answer. Check the address and the password.")
    supervisor = Supervisor()
    workers = Workers(supervisor, redis_url, settings)
    try:
        with supervisor:
            workers.start(compiling=only != "run", running=only != "compile", wanted_devices=devices)
            click.echo("lowerlab is waiting for jobs (Ctrl-C stops it)")
            supervisor.keep_running()
    except DiagnosticError as error:
        raise click.BadParameter(f"{error} {error.diagnostic.fix}", param_hint="--device") from error
    finally:
        workers.withdraw()


def _announce(url: str) -> None:
    click.echo(f"lowerlab is serving at {click.style(url, bold=True)} (Ctrl-C stops it)")


def _socket_folder() -> tempfile.TemporaryDirectory[str]:
    """A Unix socket's whole path must fit in about a hundred bytes."""
    return tempfile.TemporaryDirectory(prefix="lowerlab-", dir="/tmp" if len(tempfile.gettempdir()) > 60 else None)


def _shared_redis(settings: Settings) -> tuple[str, bool]:
    """The URL that the environment gives, and whether it answers. It may hold a password, so it is never shown."""
    from tasks.queues import broker_url
    from tasks.store import Store

    url = os.environ.get("LOWERLAB_REDIS_URL")
    if not url:
        raise SettingsError(
            "LOWERLAB_REDIS_URL is not set. Set it to a Redis, such as redis://127.0.0.1:6379/0, "
            "or use `lowerlab serve`, which brings its own."
        )
    try:
        broker_url(url)
        return url, Store(url, settings).is_reachable()
    except (ValueError, TypeError) as error:
        raise SettingsError("LOWERLAB_REDIS_URL is malformed. Write redis://[:PASSWORD@]HOST:PORT/DB.") from error
