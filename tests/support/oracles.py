"""The packages of the extra `oracles`, which CI always has."""

import importlib.util
import os

import pytest


def require_oracle(package):
    """This does not import it, since TVM is best kept in a process of its own."""
    if importlib.util.find_spec(package) is None:
        message = f"This test needs `{package}`: `pip install '.[oracles]'`."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
