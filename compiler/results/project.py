"""An exported project as it travels, in a zip archive, and as it lies in a folder."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

FOLDER = "lowerlab-export"  # the archive's only top-level entry
MANIFEST = ".lowerlab-export"  # lists an export's files, so that the next one replaces those and no others


def pack_project(files: Mapping[str, bytes]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, contents in {MANIFEST: "".join(f"{name}\n" for name in files).encode(), **files}.items():
            method = zipfile.ZIP_STORED if name.endswith(".bin") else zipfile.ZIP_DEFLATED  # weights hardly shrink
            archive.writestr(f"{FOLDER}/{name}", contents, method)
    return data.getvalue()


def may_hold_export(folder: Path) -> bool:
    return not folder.exists() or (folder / MANIFEST).is_file() or not any(folder.iterdir())


def unpack_project(data: bytes, folder: Path) -> int:
    """Replaces the export that the folder holds, if any. Returns the number of files written."""
    if (manifest := folder / MANIFEST).is_file():
        for path in _inside(folder, manifest.read_text(errors="replace").splitlines()).values():
            if path.is_file():
                path.unlink()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        paths = _inside(folder, (name.removeprefix(f"{FOLDER}/") for name in archive.namelist()))
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.read(f"{FOLDER}/{name}"))
    return len(paths)


def _inside(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    paths = {name: folder / name for name in names}
    if outside := [name for name, path in paths.items() if not path.resolve().is_relative_to(folder.resolve())]:
        raise PermissionError(0, f"`{outside[0]}` leads out of the folder")
    return paths
