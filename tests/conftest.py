"""Fixtures that several folders of tests share."""

import os
import shutil

import pytest

from tests.support.processes import Server


@pytest.fixture(scope="session")
def playground(tmp_path_factory):
    """A real `lowerlab serve` on a free loopback port, with `.url` and `.redis_url`."""
    with Server(tmp_path_factory.mktemp("playground"), "serve", "--bind", "127.0.0.1:0") as server:
        yield server


@pytest.fixture(scope="session")
def chromium_path():
    return _program_on_path("Chromium", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


@pytest.fixture(scope="session")
def oclgrind_path():
    return _program_on_path("Oclgrind", "oclgrind")


def _program_on_path(title, *names):
    for name in names:
        if path := shutil.which(name):
            return path
    message = f"This test needs {title} on PATH: `apt install {names[0]}`."
    if os.environ.get("CI"):
        pytest.fail(f"{message} CI may not skip it.")
    pytest.skip(message)
