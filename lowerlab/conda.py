"""Installing conda-forge's programs into the data folder. It needs neither root nor conda."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lowerlab.home import data_folder
from lowerlab.notices import MissingService, say

_COMPLETE = "lowerlab-complete"


def installed(name: str) -> Path | None:
    """The folder of that installation, unless it is absent, unfinished or has been moved since."""
    prefix = data_folder() / name
    marker = prefix / _COMPLETE
    return prefix if marker.exists() and marker.read_text() == str(prefix) else None


def install(name: str, packages: Sequence[str], by_hand: str) -> Path:
    """The folder of that installation, made now if need be. `by_hand` tells the user how to do without."""
    if prefix := installed(name):
        return prefix
    wanted = ", ".join(packages)
    if os.environ.get("LOWERLAB_NO_INSTALL"):
        raise MissingService(f"LOWERLAB_NO_INSTALL is set, so {wanted} cannot be installed. {by_hand}")
    prefix = data_folder() / name
    try:
        data_folder().mkdir(parents=True, exist_ok=True)
        with open(data_folder() / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # two first runs may start together
            if not installed(name):
                say(f"installing {wanted} from conda-forge into {prefix}. This happens once.")
                shutil.rmtree(prefix, ignore_errors=True)
                _download(packages, prefix)
                (prefix / _COMPLETE).write_text(str(prefix))
                say("installed.")
    except Exception as error:  # rattler's errors have no common base
        raise MissingService(f"could not install {wanted} from conda-forge ({error}). {by_hand}") from error
    return prefix


def _download(packages: Sequence[str], prefix: Path) -> None:
    import asyncio

    import rattler

    async def solve_and_link(cache: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        say(f"downloading {len(records)} packages, {sum(record.size or 0 for record in records) / 1e6:.0f} MB")
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="download-", ignore_cleanup_errors=True) as cache:
        asyncio.run(solve_and_link(Path(cache)))
