"""Where this machine keeps shared links."""

from __future__ import annotations

import os

from lowerlab.home import data_folder
from tasks.settings import Settings, SettingsError
from web.links.store import LinkStore


def link_store() -> LinkStore:
    """The setting may hold a password, so it is never shown."""
    location = os.environ.get("LOWERLAB_LINKS") or str(data_folder() / "links")
    try:
        return LinkStore(location, Settings.from_environment())
    except (ValueError, ImportError) as error:
        cause = "S3 needs the extra `s3`: pip install '.[s3]'" if location.startswith("s3://") else error
        raise SettingsError(
            f"LOWERLAB_LINKS must be a folder, or a URL that fsspec has a driver for: {cause}"
        ) from error
