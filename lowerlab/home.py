"""The data folder, where set-up keeps what it installs and what it has found out, and the server its links."""

from __future__ import annotations

import os
from pathlib import Path

from tasks.data_folder import data_folder as data_folder
from tasks.settings import SettingsError


def peaks_folder() -> Path:
    return data_folder() / "peaks"


def lesson_folder() -> Path | None:
    """An instructor's own lessons."""
    if not (named := os.environ.get("LOWERLAB_LESSONS")):
        return None
    if not (folder := Path(named).expanduser()).is_dir():
        raise SettingsError(f"LOWERLAB_LESSONS must be a folder of Markdown files, but '{named}' is no folder.")
    return folder.resolve()
