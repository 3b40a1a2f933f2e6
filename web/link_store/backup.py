"""Copies a store of links, or checks one, while servers go on saving links in it and operators deleting them."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from compiler.stored.link import Link, UnreadableLink
from web.link_store.store import LinkStore, UnknownLink

# When a save and a deletion cross, a part that they share is missing until one of them puts it back.
_PAUSES_SECONDS = (0, 0.1, 0.5, 3)


class Findings(NamedTuple):
    whole: int
    faults: dict[str, str]  # by id, why each of the others does not open


def back_up(source: LinkStore, target: LinkStore) -> Findings:
    """Every link that is in `source` from start to end is copied. No link is ever in `target` without its parts."""

    def copy(link_id: str) -> None:
        was_uploaded, stored = source.was_uploaded(link_id), source.open(link_id)
        link = Link(stored.manifest_json, stored.parts().get)
        was_uploaded |= source.was_uploaded(link_id)
        source.open(link_id)  # or its mark as an upload may have been deleted with it
        target.save(link, uploaded=was_uploaded)

    target.create()
    return _visit_all(source, copy)


def verify(store: LinkStore) -> Findings:
    def read_whole(link_id: str) -> None:
        link = store.open(link_id)
        _ = link.parts(), link.submission(), link.trace

    return _visit_all(store, read_whole)


def _visit_all(store: LinkStore, visit: Callable[[str], None]) -> Findings:
    whole, faults = 0, dict.fromkeys(store.ids(), "")
    for pause in _PAUSES_SECONDS:
        time.sleep(pause if faults else 0)
        doubtful, faults = faults, {}
        for link_id in doubtful:
            try:
                visit(link_id)
                whole += 1
            except UnknownLink:
                continue  # it has been deleted
            except UnreadableLink as fault:
                faults[link_id] = str(fault)
    return Findings(whole, faults)
