"""`lowerlab share` and `lowerlab delete-link`."""

from __future__ import annotations

from typing import Any

import click

from lowerlab.commands import jobs
from lowerlab.commands.program_file import ProgramFile
from lowerlab.notices import MissingService, say


@click.command()
@jobs.with_compiler_options
@jobs.records_option
@jobs.with_input_options
@click.option("--server", metavar="URL", required=True, help="The playground that runs it and keeps the link.")
def share(file: ProgramFile, server: str, as_json: bool, **given: Any) -> None:
    """Run FILE on a playground, and print a link to the result. Anyone with the link can read it."""
    from lowerlab.remote import share_remote_job

    submission = jobs.read_submission(file, given)
    with jobs.asking(server), jobs.progress(as_json) as observer:
        shared = share_remote_job(server, submission, observer)
    codes = ", ".join(found.code for found in shared.report.diagnostics if found.severity == "error")
    say(
        f"the job's status is {shared.report.status}{f' ({codes})' if codes else ''}. Anyone with the link can read it."
    )
    click.echo(shared.model_dump_json(indent=2) if as_json else shared.url)


@click.command("delete-link")
@click.argument("link")
def delete_link(link: str) -> None:
    """Delete LINK, an id or a URL, from this machine's store or from LOWERLAB_LINKS."""
    from lowerlab.links import link_store
    from web.links.store import StoreUnavailable, UnknownLink

    link_id = link.rstrip("/").rpartition("/")[2]
    try:
        freed = link_store().delete(link_id)
    except UnknownLink as error:
        message = "The store has no such link. Set LOWERLAB_HOME or LOWERLAB_LINKS as the server has them."
        raise click.BadParameter(message, param_hint="LINK") from error
    except StoreUnavailable as error:
        raise MissingService(str(error)) from error
    say(f"deleted {link_id}, and {freed:,} bytes that no other link uses.")
