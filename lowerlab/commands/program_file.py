"""The FILE of a command: a path, a model's folder, `-`, or a link's URL."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from compiler.common.contents import Contents
    from compiler.stored.link import Link

_LINK_URL = re.compile(r"(?P<server>https?://[^?#]+)/s/(?P<id>\w+)/?([?#].*)?")


@dataclass
class ProgramFile:
    name: str
    data: Contents

    @cached_property
    def link(self) -> Link | None:
        """The shared job, if this is a repro file."""
        from compiler.stored.link import UnreadableLink
        from compiler.stored.repro import is_repro, unpack_repro
        from tasks.settings import Settings

        try:
            return unpack_repro(self.data, Settings.from_environment().link_mb) if is_repro(self.data) else None
        except UnreadableLink as error:
            raise click.ClickException(f"{self.name}: {error}") from error


class ProgramFileType(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> ProgramFile:
        if not value.startswith(("http://", "https://")):
            return self._read(value, param, ctx)
        from compiler.stored.repro import is_repro
        from lowerlab.remote import Refused, download_repro

        if not (url := _LINK_URL.fullmatch(value)):
            self.fail("a URL must be a playground's link, such as http://127.0.0.1:8000/s/ID.", param, ctx)
        named = [ctx.params.get("server") if ctx else None, os.environ.get("LOWERLAB_SERVER")]
        own_servers = [each for each in named if isinstance(each, str)]  # click has a marker for one that is unset
        try:
            data = download_repro(url["server"], url["id"], own_servers)
        except Refused as error:
            self.fail(str(error), param, ctx)
        if not is_repro(data):
            self.fail(f"{url['server']} does not answer as a lowerlab playground does.", param, ctx)
        return ProgramFile(f"link {url['id']}", data)

    def _read(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> ProgramFile:
        from compiler.common.contents import read_contents
        from lowerlab.model_files import model_in, read_with_data

        try:
            if value == "-":
                file = click.File("rb").convert(value, param, ctx)
                return ProgramFile(getattr(file, "name", "-"), read_contents(file))
            path = model_in(Path(value))
            return ProgramFile(str(path) if os.path.isdir(value) else value, read_with_data(path))
        except OSError as error:
            name = click.format_filename(error.filename or value)
            self.fail(f"'{name}': {error.strerror}" if error.strerror else str(error), param, ctx)
