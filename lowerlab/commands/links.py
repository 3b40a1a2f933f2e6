"""`lowerlab share`, and the commands that look after a store of links."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from lowerlab.commands import jobs
from lowerlab.commands.program_file import ProgramFile
from lowerlab.notices import MissingService, printable, say
from tasks.settings import Settings

if TYPE_CHECKING:
    from web.link_store.backup import Findings
    from web.link_store.store import LinkStore

_AS_THE_SERVER = "Set LOWERLAB_HOME or LOWERLAB_LINKS as the server has them."
_NO_LIMITS = Settings(link_mb=2**40, link_store_mb=2**40)  # a copy takes whatever the original has


@click.command()
@jobs.with_compiler_options
@jobs.records_option
@jobs.with_input_options
@jobs.server_option(required=True, help="The playground that runs it and keeps the link.")
def share(file: ProgramFile, server: str, as_json: bool, **given: Any) -> None:
    """Run FILE on a playground, and print a link to the result. Anyone with the link can read it."""
    from lowerlab.remote import share_remote_job

    submission = jobs.read_submission(file, given)
    with jobs.asking(server), jobs.progress(as_json, submission) as observer:
        shared = share_remote_job(server, submission, observer)
    codes = ", ".join(found.code for found in shared.report.diagnostics if found.severity == "error")
    say(
        f"the job's status is {shared.report.status}{f' ({codes})' if codes else ''}. Anyone with the link can read it."
    )
    click.echo(shared.model_dump_json(indent=2) if as_json else printable(shared.url))


@click.command("delete-link")
@click.argument("link")
def delete_link(link: str) -> None:
    """Delete LINK, an id or a URL, from this machine's store or from LOWERLAB_LINKS."""
    from lowerlab.links import link_store
    from web.link_store.store import UnknownLink

    link_id = link.rstrip("/").rpartition("/")[2]
    try:
        with _using_a_store():
            freed = link_store().delete(link_id)
    except UnknownLink as error:
        raise click.BadParameter(f"The store has no such link. {_AS_THE_SERVER}", param_hint="LINK") from error
    say(f"deleted {link_id}, and {freed:,} bytes that no other link uses.")


@click.command("backup-links")
@click.argument("dest")
@click.option("--from", "source", metavar="STORE", help="Copy this store instead, as when you restore a backup.")
def backup_links(dest: str, source: str | None) -> int:
    """Add every link of this machine's store, or of LOWERLAB_LINKS, to DEST: a folder, or the URL of object storage.

    Servers may go on running. A link that does not open is named and left out, and the exit status is then 1.
    """
    from lowerlab.links import link_store
    from web.link_store.backup import back_up

    if not dest:
        raise click.BadParameter("It is empty. Name a folder, or a URL.", param_hint="DEST")
    with _using_a_store():
        return _report(back_up(_existing_store(source), link_store(dest, _NO_LIMITS)), "copied")


@click.command("verify-links")
@click.argument("store", required=False)
def verify_links(store: str | None) -> int:
    """Read every link of STORE, by default this machine's or LOWERLAB_LINKS.

    Each link that does not open is named, and the exit status is then 1.
    """
    from web.link_store.backup import verify

    with _using_a_store():
        return _report(verify(_existing_store(store)), "whole")


def _existing_store(location: str | None) -> LinkStore:
    """A mistyped folder must not pass for a store with no faults."""
    from lowerlab.links import link_store

    if not (store := link_store(location)).exists():
        raise click.UsageError(f"No link was ever stored there. {'Check the name.' if location else _AS_THE_SERVER}")
    return store


def _report(findings: Findings, outcome: str) -> int:
    for link_id, fault in findings.faults.items():
        click.echo(f"{link_id}: {fault}")
    say(f"links {outcome}: {findings.whole:,}. Links that do not open: {len(findings.faults):,}.")
    return 1 if findings.faults else 0


@contextlib.contextmanager
def _using_a_store() -> Iterator[None]:
    from web.link_store.store import StoreUnavailable

    try:
        yield
    except StoreUnavailable as error:
        raise MissingService(str(error)) from error
