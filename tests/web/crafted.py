"""Repro files as a stranger could write them: real ones, changed, with their digests put right."""

import io
import json
import math
import zipfile
from collections import defaultdict

from compiler.stored.link import digest_of
from compiler.stored.repro import MANIFEST

JSON_PARTS = ("report", "trace", "options")
NUMBERS = [0, -1, 1, 3, 999, 2**63, 10**59, 10**400, 1e-29, 1e-320, 1e59, 1e308, -1e59, 0.5, math.nan, math.inf]
TEXTS = ["", " ", "x", "\n", "a\nb", "../..", "a/b?c#d", "%", "\0", "\ud800", "²", "9" * 5000, '"><i id=marker>']


def open_repro(data):
    """The manifest and the parts by name, parsed if they are JSON."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        manifest = json.loads(archive.read(MANIFEST))
        parts = {name: archive.read(f"parts/{digest}") for name, digest in manifest.pop("parts").items()}
    return {"manifest": manifest} | {
        name: json.loads(data) if name in JSON_PARTS else data for name, data in parts.items()
    }


def write_repro(content):
    parts = {name: each if isinstance(each, bytes) else json.dumps(each).encode() for name, each in content.items()}
    del parts["manifest"]
    digests = {name: digest_of(data) for name, data in parts.items()}
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(MANIFEST, json.dumps(content["manifest"] | {"parts": digests}))
        for digest, data in {digests[name]: data for name, data in parts.items()}.items():
            archive.writestr(f"parts/{digest}", data)
    return file.getvalue()


def places(content):
    """The path of every value, grouped by field, so that a rare field can be drawn as often as a common one."""
    found = defaultdict(list)

    def visit(value, path):
        found[tuple(key for key in path if isinstance(key, str)), type(value)].append(path)
        if isinstance(value, dict | list):
            for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                visit(each, (*path, key))

    for name, part in content.items():
        for key, value in part.items() if isinstance(part, dict) else ():
            visit(value, (name, key))
    return [*found.values(), *([(name,)] for name in content if name != "manifest")]


def changed(value, path, change):
    """A copy in which `change` has been applied at `path`. It removes the value by returning `...`."""
    copy, (key, *rest) = value.copy(), path
    copy[key] = changed(value[key], rest, change) if rest else change(value[key])
    if copy[key] is ...:
        del copy[key]
    return copy


def mutated(value, random):
    """Mostly of the same type, since the others are soon refused."""
    match value:
        case bool():
            choices = [not value] * 4
        case int() | float():
            choices = [*NUMBERS, value + 1, -value]
        case str():
            choices = [
                *TEXTS,
                value[: len(value) // 2],
                value * 2,
                value.replace("\n", "\r", 1),
                value.replace("(", ""),
            ]
        case list():
            choices = [[], value[1:], value[:-1], value[::-1], value * 2, [*value, 7], [*value, "x"]]
        case bytes():
            at = random.randrange(min(len(value), 200) or 1)
            choices = [b"", value[:at], *(value[:at] + random.randbytes(1) + value[at + 1 :] for _ in range(4))]
        case dict():
            choices = [{}, dict(list(value.items())[1:])]
        case _:
            choices = [0, 1, 999, 1e59, "", "x"]
    return random.choice([*choices, None, ...] if not isinstance(value, bytes) else [*choices, ...])
