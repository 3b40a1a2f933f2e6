"""The manual and the source name only what exists in each other."""

import re
import subprocess
from pathlib import Path

from lowerlab.stack.environment import KNOWN

ROOT = Path(__file__).parents[2]
FOLDERS = [
    "benchmarks",
    "compiler",
    "deploy",
    "docs",
    "examples",
    "lowerlab",
    "scripts",
    "tasks",
    "templates",
    "tests",
    "web",
    ".ci",
]
PAGES = [*ROOT.glob("*.md"), ROOT / "deploy/README.md", *ROOT.glob("docs/**/*.md")]
MADE_BY_THE_HOST = ("deploy/.env", "deploy/secrets/")


def found_in(paths, pattern):
    return {(path.name, name) for path in paths for name in re.findall(pattern, path.read_text(errors="replace"))}


def test_every_path_that_the_manual_names_exists():
    named = found_in(PAGES, rf"(?<![\w/.-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./-]*[\w/]")
    assert len(named) > 50
    assert {
        each for each in named if not (ROOT / each[1]).exists() and not each[1].startswith(MADE_BY_THE_HOST)
    } == set()


def test_every_module_that_the_manual_runs_exists():
    named = found_in(PAGES, r"python -m ((?:benchmarks|docs|scripts|tests)[\w.]+)")
    assert named and {each for each in named if not (ROOT / f"{each[1].replace('.', '/')}.py").exists()} == set()


def test_every_page_that_the_source_names_exists():
    tracked = subprocess.check_output(["git", "ls-files", ":!docs", ":!web/static/vendor"], cwd=ROOT, text=True).split()
    named = found_in((ROOT / name for name in tracked), r"(?<![\w/])docs/[\w/-]+\.md")
    assert named and {each for each in named if not (ROOT / each[1]).exists()} == set()


def test_every_variable_that_the_manual_names_is_a_setting():
    of_the_c_runtime = [ROOT / "docs/internals/host-abi.md", ROOT / "docs/guide/export.md"]
    named = found_in(set(PAGES) - set(of_the_c_runtime), r"LOWERLAB_[A-Z]\w+")
    assert named and {each for each in named if each[1] not in KNOWN} == set()


def test_every_picture_is_shown_and_can_be_taken_again():
    from docs.tooling.screenshots import PICTURES

    shown = {name for _, name in found_in(PAGES, r"images/([\w-]+)\.png")}
    assert shown == set(PICTURES) == {path.stem for path in (ROOT / "docs/images").iterdir()}
