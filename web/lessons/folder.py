"""The lessons in a folder. Files are read afresh, so an instructor's edit shows on the next reload."""

from __future__ import annotations

import functools
import re
from pathlib import Path

import examples
from web.lessons.lesson import Lesson, LessonError
from web.lessons.reading import read_lesson

BUILT_IN = Path(examples.__file__).parent / "lessons"

_read = functools.lru_cache(256)(read_lesson)


def lesson_files(folder: Path) -> dict[str, Path]:
    """By the name in their URLs. A leading number orders the files, and is no part of the name unless two clash."""
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!._]*.md"), key=_numerically):
        name = re.sub(r"^\d+-(?=.)", "", path.stem)
        if name.lower() != "readme":
            files[path.stem if name in files else name] = path
    return files


def load_lesson(path: Path) -> Lesson:
    try:
        return _read(path.read_text(encoding="utf-8-sig"))
    except UnicodeError as error:
        raise LessonError(1, "This file is not UTF-8 text. Save it as that.") from error
    except OSError as error:
        raise LessonError(1, f"This file cannot be read ({error.strerror}). Check its permissions.") from error


def _numerically(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), path.name)
