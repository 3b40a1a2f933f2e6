"""The `lowerlab` command. Whatever goes wrong ends here as a sentence and an exit status."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import sys
import traceback
from typing import NoReturn

import click

from lowerlab.commands import capture, engines, jobs, lessons, links, machine, service, shrink, tune
from lowerlab.notices import MissingService, printable, say
from tasks.sandbox.child import ChildStopped
from tasks.settings import SettingsError


@click.group(
    commands=[
        jobs.run,
        jobs.compile,
        tune.tune,
        jobs.export,
        shrink.shrink,
        capture.capture,
        links.share,
        links.delete_link,
        links.backup_links,
        links.verify_links,
        lessons.lessons,
        service.serve,
        service.web,
        service.worker,
        machine.devices,
        engines.engines,
        machine.setup,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="lowerlab", prog_name="lowerlab")
def lowerlab() -> None:
    """A Compiler Explorer for tensor compilers."""


def main() -> NoReturn:
    atexit.register(gc.freeze)  # or Python would go through every object once more before it ends
    try:
        sys.exit(lowerlab.main(prog_name="lowerlab", standalone_mode=False))
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        click.echo(printable(shown.getvalue()), nl=False, err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except SettingsError as error:
        _fail(2, str(error))
    except MissingService as error:
        _fail(3, str(error))
    except ChildStopped as stop:
        _fail(3, f"a helper process could not start ({stop}). Check the LOWERLAB_* limits, or reinstall lowerlab.")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        _fail(3, f"internal error at {place.filename}:{place.lineno}: {error!r}. Please report it.")


def _fail(status: int, message: str) -> NoReturn:
    say(message, logging.ERROR)
    sys.exit(status)
