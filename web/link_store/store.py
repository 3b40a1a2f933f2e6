"""Links on a disk or in object storage. A part is a file named by its digest, so equal content is stored once."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable

from compiler.common.files import UNFINISHED
from compiler.stored.link import DIGEST_PATTERN, ID_PATTERN, Link, UnreadableLink, digest_of
from tasks.client import Settings
from web.link_store.capacity import LinkTooLarge, StoreCapacity
from web.link_store.files import Files, StoreUnavailable

__all__ = ["LinkStore", "LinkTooLarge", "StoreUnavailable", "UnknownLink", "is_link_id"]

ABANDONED_SECONDS = 3600  # no save takes this long, so its process has died


class UnknownLink(Exception):
    """There is no such link, or it was deleted."""


class LinkStore:
    """Any number of processes may share one. Nothing is locked: a file appears whole or not at all."""

    def __init__(self, location: str, settings: Settings | None = None) -> None:
        """`location` is a folder, or any URL that fsspec has a driver for."""
        self.settings = settings or Settings()
        self._files, self._room = Files(location), StoreCapacity(self.settings, self._tidy_and_measure)

    def save(self, link: Link, *, uploaded: bool = False) -> None:
        """The manifest goes last, so a link that can be opened has its parts. Saving again mends a damaged one.

        An `uploaded` result was not computed here. Uploading a link that is here already does not make it one.
        """
        parts, is_new = link.parts(), not self._files.exists(_manifest(link.id))
        lacking = {digest: data for digest, data in parts.items() if self.part(digest) != data}
        intent = f"saves/{secrets.token_hex(8)}"  # names the parts to tidy, if this is cut short
        if is_new:  # no limit stands in the way of mending
            size = sum(map(len, [link.manifest_json, *parts.values()]))
            self._room.claim(size, map(len, [link.manifest_json, *lacking.values()]))
            self._files.write(intent, " ".join(lacking).encode())
        for digest, data in lacking.items():
            self._files.write(_part(digest), data)
        if not uploaded:
            self._files.remove(_upload_mark(link.id))
        try:
            self.open(link.id)
        except (UnknownLink, UnreadableLink) as fault:
            if uploaded and isinstance(fault, UnknownLink):
                self._files.write(_upload_mark(link.id), b"")
            self._files.write(_manifest(link.id), link.manifest_json)
        for digest, data in parts.items():
            if not self._files.exists(_part(digest)):  # a deletion took it for unused before the manifest was there
                self._files.write(_part(digest), data)
        self._files.remove(intent)

    def open(self, link_id: str) -> Link:
        link = Link(self._manifest_json(link_id), self.part)
        if link.id != link_id:
            raise UnreadableLink("This link is damaged: its `manifest` is altered. Ask its sender to share it again.")
        return link

    def ids(self) -> list[str]:
        names = (name.removeprefix("manifests/").removesuffix(".json") for name in self._manifests())
        return sorted(filter(is_link_id, names))

    def create(self) -> None:
        """Saving does this too. It tells a store with no links from a mistyped folder."""
        self._files.make_folder("manifests")

    def exists(self) -> bool:
        return self._files.exists("manifests")

    def was_uploaded(self, link_id: str) -> bool:
        return self._files.exists(_upload_mark(link_id))

    def part(self, digest: str) -> bytes | None:
        """As it is stored, even if it is damaged."""
        return self._files.read(_part(digest))

    def whole_part(self, digest: str) -> bytes | None:
        data = self.part(digest)
        return data if data is not None and digest_of(data) == digest else None

    def delete(self, link_id: str) -> int:
        """Removes a link, even a damaged one, and the parts that no other has. Gives the bytes that those held."""
        own = _digests_in(self._manifest_json(link_id))
        self._files.remove(_manifest(link_id))
        self._files.remove(_upload_mark(link_id))
        return self._remove_unused(own)

    def _tidy_and_measure(self) -> list[int]:
        """Removes what abandoned saves left behind, and gives the size of each file."""
        sizes: dict[str, int] = {}
        for folder in ("saves", "manifests", "uploads", "parts"):  # the first may take files out of the last
            sizes |= (found := self._files.sizes(folder))
            passing = (name for name in found if folder == "saves" or UNFINISHED in name)
            abandoned = [name for name in passing if self._files.age_seconds(name) > ABANDONED_SECONDS]
            if folder == "saves" and abandoned:
                self._remove_unused(self._digests_named_by(abandoned))
            for name in abandoned:
                self._files.remove(name)
                del sizes[name]
        return list(sizes.values())

    def _remove_unused(self, digests: set[str]) -> int:
        """A link that is saved meanwhile lacks a part until it is put back, so only new manifests are read again."""
        read = {name: _digests_in(data) for name in self._manifests() if (data := self._files.read(name))}
        unused = digests.difference(*read.values())
        removed = {digest: data for digest in unused if (data := self.part(digest)) is not None}
        for digest in removed:
            self._files.remove(_part(digest))
        for digest in removed.keys() & self._digests_named_by(self._manifests() - read.keys()):
            self._files.write(_part(digest), removed.pop(digest))
        return sum(map(len, removed.values()))

    def _manifests(self) -> set[str]:
        return {name for name in self._files.sizes("manifests") if UNFINISHED not in name}

    def _digests_named_by(self, names: Iterable[str]) -> set[str]:
        return {digest for name in names for digest in _digests_in(self._files.read(name) or b"")}

    def _manifest_json(self, link_id: str) -> bytes:
        manifest_json = self._files.read(_manifest(link_id)) if is_link_id(link_id) else None
        if manifest_json is None:
            raise UnknownLink(link_id)
        return manifest_json


def is_link_id(name: str) -> bool:
    return re.fullmatch(ID_PATTERN, name) is not None


def _manifest(link_id: str) -> str:
    return f"manifests/{link_id}.json"


def _upload_mark(link_id: str) -> str:
    return f"uploads/{link_id}"


def _part(digest: str) -> str:
    return f"parts/{digest}"


def _digests_in(manifest_json: bytes) -> set[str]:
    """Found without parsing, so that the parts of a damaged link, or of a later format's, count as well."""
    return set(re.findall(DIGEST_PATTERN, manifest_json.decode(errors="replace")))
