"""Where set-up keeps what it installs and what it has found out, and the server its links."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    if given := os.environ.get("LOWERLAB_HOME"):
        return Path(given).expanduser().absolute()
    return platformdirs.user_data_path("lowerlab")


def cache_folder() -> Path:
    return data_folder() / "cache"
