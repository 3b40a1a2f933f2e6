"""Links on a disk or in object storage. A part is a file named by its digest, so equal content is stored once."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from compiler.job.link import DIGEST_PATTERN, ID_PATTERN, Link, UnreadableLink


class UnknownLink(Exception):
    """There is no such link, or it was deleted."""


class StoreUnavailable(Exception):
    """The disk is full, say, or the storage does not answer. The message is fit to show."""


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise StoreUnavailable(
            f"The store of links cannot be used ({cause}). Tell whoever runs this server."
        ) from error


class LinkStore:
    """Any number of processes may share one. Nothing is locked: a file appears whole or not at all."""

    def __init__(self, location: str) -> None:
        """`location` is a folder, or any URL that fsspec has a driver for."""
        self._files, self._root = fsspec.core.url_to_fs(location)

    @_plain_errors()
    def save(self, link: Link) -> None:
        """The manifest goes last, so a link that can be opened has its parts. Saving again mends a damaged one."""
        parts = {self._part_path(digest): data for digest, data in link.parts().items()}
        for path, data in parts.items():
            if self._read(path) != data:
                self._write(path, data)
        try:
            self.open(link.id)
        except (UnknownLink, UnreadableLink):
            self._write(self._manifest_path(link.id), link.manifest_json)
        for path, data in parts.items():
            if not self._files.exists(path):  # a deletion took it for unused before the manifest was there
                self._write(path, data)

    @_plain_errors()
    def open(self, link_id: str) -> Link:
        link = Link(self._manifest_json(link_id), self.part)
        if link.id != link_id:
            raise UnreadableLink("This link is damaged: its `manifest` is altered. Ask its sender to share it again.")
        return link

    @_plain_errors()
    def part(self, digest: str) -> bytes | None:
        return self._read(self._part_path(digest))

    @_plain_errors()
    def delete(self, link_id: str) -> int:
        """Removes a link, even a damaged one, and the parts that no other has. Gives the bytes that those held."""
        own = _digests_in(self._manifest_json(link_id))
        self._files.rm_file(self._manifest_path(link_id))
        removed = {digest: data for digest in own - self._digests_in_use() if (data := self.part(digest)) is not None}
        for digest in removed:
            self._files.rm_file(self._part_path(digest))
        for digest in removed.keys() & self._digests_in_use():  # by a link that was saved meanwhile
            self._write(self._part_path(digest), removed.pop(digest))
        return sum(map(len, removed.values()))

    def _digests_in_use(self) -> set[str]:
        self._files.invalidate_cache()
        manifests = (self._read(path) for path in self._files.find(f"{self._root}/manifests"))
        return {digest for manifest in manifests for digest in _digests_in(manifest or b"")}

    def _manifest_json(self, link_id: str) -> bytes:
        manifest_json = self._read(self._manifest_path(link_id)) if is_link_id(link_id) else None
        if manifest_json is None:
            raise UnknownLink(link_id)
        return manifest_json

    def _manifest_path(self, link_id: str) -> str:
        return f"{self._root}/manifests/{link_id}.json"

    def _part_path(self, digest: str) -> str:
        return f"{self._root}/parts/{digest}"

    def _read(self, path: str) -> bytes | None:
        try:
            return bytes(self._files.cat_file(path))
        except FileNotFoundError:
            return None

    def _write(self, path: str, data: bytes) -> None:
        if isinstance(self._files, LocalFileSystem):
            _write_durably(Path(path), data)
        else:
            self._files.pipe_file(path, data)  # object stores make a put atomic and durable themselves


def is_link_id(name: str) -> bool:
    return re.fullmatch(ID_PATTERN, name) is not None


def _digests_in(manifest_json: bytes) -> set[str]:
    """Found without parsing, so that the parts of a damaged link, or of a later format's, count as well."""
    return set(re.findall(DIGEST_PATTERN, manifest_json.decode(errors="replace")))


def _write_durably(path: Path, data: bytes) -> None:
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, unfinished = tempfile.mkstemp(dir=path.parent, prefix=".unfinished-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)
    for entry in (path, *new_folders):  # a name is durable only when its folder is
        folder = os.open(entry.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
