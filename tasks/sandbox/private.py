"""The places that a child must not read, even where they lie inside a folder that it needs, such as /usr."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import parse_qsl

from tasks.data_folder import cache_folder, data_folder

_NAMING_A_SECRET = ("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "CREDENTIALS_DIRECTORY")


def private_places() -> list[str]:
    """The link store, the cache, other jobs' scratch folders and keys. Only a parent's environment names them."""
    links = (os.environ.get("LOWERLAB_LINKS") or str(data_folder() / "links")).removeprefix("file://")
    redis_options = dict(parse_qsl(os.environ.get("LOWERLAB_REDIS_URL", "").partition("?")[2]))
    keys = [redis_options.get("ssl_keyfile"), redis_options.get("ssl_certfile"), "~/.aws"]
    keys += map(os.environ.get, _NAMING_A_SECRET)
    places = [tempfile.gettempdir(), *(key for key in keys if key and os.path.exists(os.path.expanduser(key)))]
    places.append(str(cache_folder()))
    if "://" not in links:  # a URL is no place, and may hold a password
        places.append(links)
    return [os.path.realpath(os.path.expanduser(place)) for place in places]


def all_but(path: Path, places: Sequence[Path]) -> Iterator[Path]:
    """All of `path` but those places. Landlock can only allow, so a folder that holds one is allowed entry by entry."""
    if path in places:
        return
    if not any(place.is_relative_to(path) for place in places):
        yield path
        return
    with contextlib.suppress(OSError):
        for entry in path.iterdir():
            if not entry.is_symlink():  # a rule for a link would be one for its target
                yield from all_but(entry, places)
