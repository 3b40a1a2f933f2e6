"""`lowerlab lessons check`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lowerlab.home import lesson_folder

if TYPE_CHECKING:
    from web.lessons.claims import Run


@click.group()
def lessons() -> None:
    """Work on lessons for the playground."""


@lessons.command()
@click.argument("places", metavar="[FILE|FOLDER]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
def check(places: tuple[Path, ...]) -> int:
    """Run every step, and check its claims. The default is LOWERLAB_LESSONS, or else the built-in lessons."""
    from lowerlab.lessons import running_here
    from web.lessons.folder import BUILT_IN, lesson_files

    places = places or (lesson_folder() or BUILT_IN,)
    files = [file for place in places for file in (lesson_files(place).values() if place.is_dir() else [place])]
    if not files:
        raise click.UsageError("There are no lessons there. A lesson is a file whose name ends in .md.")
    status = 0
    with running_here() as run:
        for file in files:
            problems = [f"{file}:{line}: {problem}" for line, problem in _problems(file, run)]
            click.echo("\n".join(problems) or f"{file}: every claim holds")
            status |= bool(problems)
    return status


def _problems(file: Path, run: Run) -> Iterator[tuple[int, str]]:
    from web.lessons.claims import false_claims
    from web.lessons.folder import load_lesson
    from web.lessons.lesson import LessonError

    try:
        for step in load_lesson(file).steps:
            yield from ((step.line, f"{step.title}: {problem}") for problem in false_claims(step, run))
    except LessonError as error:
        yield error.line, error.message
