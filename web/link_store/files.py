"""The files under the store of links: a folder, or object storage. Whatever goes wrong is a `StoreUnavailable`."""

from __future__ import annotations

import contextlib
import logging
import os
import posixpath
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from compiler.common.files import write_whole

# Left alone, s3fs and botocore each try five times, and a visitor waits for minutes.
_S3_PATIENCE = {"connect_timeout": 2, "read_timeout": 5, "retries": {"total_max_attempts": 2, "mode": "standard"}}

_log = logging.getLogger(__name__)


class StoreUnavailable(Exception):
    """The disk is full, say, or the storage does not answer. The message is fit to show."""


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """The driver's own words may name a host or a key, so they go only to the log."""
    try:
        yield
    except Exception as error:  # the drivers' errors have no common base
        without_ids = re.sub(r"(manifests|uploads|parts)/\w+", r"\1/...", repr(error))  # an id is a link's only key
        _log.error("The store of links failed: %s", without_ids)
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise StoreUnavailable(
            f"The store of links cannot be used ({cause}). Tell whoever runs this server."
        ) from error


@contextlib.contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error.__cause__):  # a fault of the server, which must not read as "no such link"
            raise


class Files:
    """Names are relative to the store, such as `parts/DIGEST`. A file appears whole or not at all."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._protocol = fsspec.core.split_protocol(location.rpartition("::")[2])[0] or "file"
        fsspec.get_filesystem_class(self._protocol)  # a missing driver is reported now
        self._opened: dict[int, tuple[Any, str]] = {}  # by process id

    @_plain_errors()
    def read(self, name: str) -> bytes | None:
        driver, path = self._find(name)
        with _unless_absent():
            return bytes(driver.cat_file(path))
        return None

    @_plain_errors()
    def exists(self, name: str) -> bool:
        driver, path = self._find(name)
        with _unless_absent():
            return bool(driver.info(path))  # a driver's own `exists` takes any error for a no
        return False

    @_plain_errors()
    def write(self, name: str, data: bytes) -> None:
        driver, path = self._find(name)
        if isinstance(driver, LocalFileSystem):
            write_whole(Path(path), data)
        else:
            driver.pipe_file(path, data)  # object stores make a put atomic and durable themselves

    @_plain_errors()
    def make_folder(self, name: str) -> None:
        driver, path = self._find(name)
        if isinstance(driver, LocalFileSystem):  # object storage has none
            Path(path).mkdir(parents=True, exist_ok=True)

    @_plain_errors()
    def remove(self, name: str) -> None:
        driver, path = self._find(name)
        with _unless_absent():
            driver.rm_file(path)

    @_plain_errors()
    def sizes(self, folder: str) -> dict[str, int]:
        """Of the files in it, by name."""
        driver, path = self._find(folder)
        with _unless_absent():
            files = (entry for entry in driver.ls(path, detail=True) if entry["type"] == "file")
            return {f"{folder}/{posixpath.basename(entry['name'])}": entry["size"] for entry in files}
        return {}

    @_plain_errors()
    def age_seconds(self, name: str) -> float:
        driver, path = self._find(name)
        with _unless_absent():
            return float(time.time() - driver.modified(path).timestamp())
        return 0

    def _find(self, name: str) -> tuple[Any, str]:
        """Each process opens its own driver: gunicorn forks, and a driver's thread and sockets do not survive that."""
        if os.getpid() not in self._opened:
            self._opened[os.getpid()] = self._open()
        driver, root = self._opened[os.getpid()]
        return driver, f"{root.rstrip('/')}/{name}"

    def _open(self) -> tuple[Any, str]:
        """Other processes write too, so no listing is remembered."""
        options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
        if is_s3 := self._protocol in ("s3", "s3a"):
            options["config_kwargs"] = _S3_PATIENCE | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        driver, root = fsspec.core.url_to_fs(self._location, **options)
        if is_s3:
            driver.retries = 1
        return driver, root
