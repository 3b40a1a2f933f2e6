"""Where this machine keeps shared links."""

from __future__ import annotations

import os

from lowerlab.home import data_folder
from tasks.settings import SettingsError
from web.links.store import LinkStore


def link_store() -> LinkStore:
    """The setting may hold a password, so it is never shown."""
    try:
        return LinkStore(os.environ.get("LOWERLAB_LINKS") or str(data_folder() / "links"))
    except (ValueError, ImportError) as error:
        raise SettingsError(
            f"LOWERLAB_LINKS must be a folder, or a URL that fsspec has a driver for: {error}"
        ) from error
