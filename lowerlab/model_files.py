"""Reads a program from this machine's disk. An ONNX model with external data becomes one zip of its files.

A model is a stranger's, and what is read here may be sent to a server. So only files in its own folder are taken.
Whatever is left out, the compiler explains.
"""

from __future__ import annotations

import os
import shutil
import stat
import zipfile
from pathlib import Path

from compiler.common.contents import PIECE_BYTES, Contents, Spool, in_pieces, read_contents
from compiler.frontends.onnx.detect import is_onnx_binary
from compiler.frontends.onnx.wire import external_locations
from compiler.frontends.onnx.zipped import SUFFIX, is_model_name, path_inside


def model_in(path: Path) -> Path:
    """A folder stands for the one ONNX model in it. Raises OSError."""
    if not path.is_dir():
        return path
    models = sorted(each for each in path.iterdir() if is_model_name(each.name))
    if len(models) != 1:
        held = ", ".join(each.name for each in models[:5]) or "none"
        raise IsADirectoryError(f"'{path}' is a folder, which must hold exactly one {SUFFIX} file. It holds {held}.")
    return models[0]


def read_with_data(path: Path) -> Contents:
    with path.open("rb") as file:
        program = read_contents(file)
    try:
        locations = external_locations(memoryview(program)) if is_onnx_binary(program) else []
    except ValueError:
        return program
    paths = dict.fromkeys(filter(None, map(path_inside, locations)))
    present = [each for each in paths if os.path.isfile(path.parent / each)]
    return _zipped(program, path, present) if present else program


def _zipped(program: Contents, path: Path, beside: list[str]) -> Contents:
    """The same files always make the same bytes, so that a server finds its earlier result."""
    with zipfile.ZipFile(spool := Spool(), "w") as archive:
        with archive.open(zipfile.ZipInfo(f"model{SUFFIX}"), "w", force_zip64=True) as member:
            for piece in in_pieces(memoryview(program)):
                member.write(piece)
        for name in beside:
            entry, target = zipfile.ZipInfo(name), (path.parent / name).resolve()
            if _is_own(target, path):
                with target.open("rb") as file, archive.open(entry, "w", force_zip64=True) as member:
                    shutil.copyfileobj(file, member, PIECE_BYTES)
            else:
                entry.external_attr = stat.S_IFLNK << 16
                archive.writestr(entry, b"")
    return spool.finish()


def _is_own(target: Path, model: Path) -> bool:
    """In Hugging Face's cache, the model and its data are both links from `snapshots` into the `blobs` beside it."""
    folder, blobs = model.parent.resolve(), model.resolve().parent
    is_cached = blobs.name == "blobs" and folder.is_relative_to(blobs.parent / "snapshots")
    return target.is_relative_to(folder) or (is_cached and target.parent == blobs)
