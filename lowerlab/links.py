"""Where this machine keeps shared links."""

from __future__ import annotations

import os

from lowerlab.home import data_folder
from tasks.settings import Settings, SettingsError
from web.link_store.store import LinkStore


def link_store(location: str | None = None, settings: Settings | None = None) -> LinkStore:
    """By default, the one that a server here would use. A location may hold a password, so it is never shown."""
    subject = "A store of links" if location else "LOWERLAB_LINKS"
    location = location or os.environ.get("LOWERLAB_LINKS") or str(data_folder() / "links")
    try:
        return LinkStore(location, settings or Settings.from_environment())
    except (ValueError, ImportError) as error:
        cause = "S3 needs the extra `s3`: pip install '.[s3]'" if location.startswith("s3://") else error
        raise SettingsError(f"{subject} must be a folder, or a URL that fsspec has a driver for: {cause}") from error
