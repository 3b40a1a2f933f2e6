"""Making a link and reading one, from the page and through the API."""

from __future__ import annotations

import io
from typing import Any

from flask import Blueprint, abort, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue
from pydantic import ConfigDict, TypeAdapter, ValidationError

from compiler.common.record import Record
from compiler.stored.link import (
    MAX_NOTE_CHARACTERS,
    MAX_NOTES,
    MAX_TITLE_CHARACTERS,
    Link,
    Note,
    Notes,
    PageView,
    UnreadableLink,
)
from compiler.stored.repro import check_repro, pack_repro, unpack_repro
from web.api import routes as api
from web.links import as_text
from web.playground.routes import render_playground
from web.server.embed_keys import embed_url
from web.server.jobs import jobs
from web.server.result_ids import is_of_link, result_id

_HOW_TO_SHARE = 'Send `application/json` such as {"job": "ID"}, or `multipart/form-data` with a repro file in `file`.'
_NOTES: TypeAdapter[list[Note] | None] = TypeAdapter(Notes | None)
_NOTE_LIMITS = {"notes": MAX_NOTES, "title": MAX_TITLE_CHARACTERS, "text": MAX_NOTE_CHARACTERS}

blueprint = Blueprint("links", __name__)
blueprint.add_app_template_global(is_of_link)
blueprint.add_app_template_global(result_id)
blueprint.add_app_template_global(embed_url)


class ShareRequest(Record):
    model_config = ConfigDict(extra="forbid")

    job: str
    view: PageView = PageView()
    notes: Notes | None = None  # None keeps a link's own


@blueprint.app_template_global()
def was_uploaded(job_id: str) -> bool:
    return jobs.was_uploaded(job_id)


@blueprint.get("/s/<link_id>")
def open_link(link_id: str) -> str:
    link = jobs.link(link_id)
    text, model, parts = as_text.program_text(link), link.report.model, link.manifest.parts
    is_own_text = text is not None  # or else the editor gets the Relax that the model became
    source = text if is_own_text else model.text if model else ""
    weights = parts.get("constants") if is_own_text else link.weights_digest
    model_file = {"name": link.manifest.name or "of the link", "url": url_for(".download_program", link_id=link.id)}
    inputs = {"name": "of the link", "url": url_for(".download_inputs", link_id=link.id)}
    opening = {  # a program, as web/static/js/drafts.js describes it
        "id": link.id,
        "source": source,
        "options": link.options_to_repeat.model_dump(exclude_defaults=True),
        "model": None if is_own_text else {"file": model_file, "text": source},
        "weights": {"digest": weights, "label": "of the link"} if weights else None,
        "inputs": inputs if "inputs" in parts else None,
        "view": _whole(link.manifest.view),
        "notes": [note.model_dump() | {"view": _whole(note.view)} for note in link.notes],
        "result": url_for("playground.poll_job", job_id=link.id),
        "hasSearch": link.report.tuning is not None,
    }
    return render_playground(link, opening, template="links/guided.html" if link.notes else "playground.html")


@blueprint.get("/s/<link_id>/program")
def download_program(link_id: str) -> ResponseReturnValue:
    program = io.BytesIO(jobs.link(link_id).submission().program)
    return send_file(program, "application/octet-stream", as_attachment=True, download_name="program")


@blueprint.post("/jobs/<job_id>/share")
def share_dialog(job_id: str) -> str:
    try:
        view = PageView.model_validate_json(request.form.get("view", "{}"))
        notes = _NOTES.validate_json(request.form.get("notes", "null"))
    except ValidationError:
        abort(400, "The page sent a view or notes that make no sense. Reload it, and share again.")
    link = _share(job_id, view, notes)
    url = _url(link)
    command, markdown = as_text.command_line(url), _markdown(link)
    return render_template(
        "links/_dialog.html", link=link, url=url, command=command, markdown=markdown, limits=_NOTE_LIMITS
    )


@blueprint.post("/api/v1/links")
def make_link() -> ResponseReturnValue:
    if "file" in request.files:
        try:
            link = unpack_repro(request.files["file"].stream, jobs.links.settings.link_mb)
        except UnreadableLink as error:
            abort(400, str(error))
        jobs.links.save(link, uploaded=True)
    elif request.is_json:
        try:
            asked = ShareRequest.model_validate_json(request.get_data())
        except ValidationError as error:
            problem = error.errors()[0]
            abort(400, f"`{'.'.join(map(str, problem['loc'])) or 'body'}`: {problem['msg']}. {_HOW_TO_SHARE}")
        link = _share(asked.job, asked.view, asked.notes)
    else:
        abort(415, _HOW_TO_SHARE)
    return {"id": link.id, "url": _url(link)}, 201, {"Location": url_for(".show_link", link_id=link.id)}


@blueprint.get("/api/v1/links/<link_id>")
def show_link(link_id: str) -> dict[str, Any]:
    link = jobs.link(link_id)
    return {
        "id": link.id,
        **link.manifest.model_dump(mode="json", include={"format", "version", "view", "notes"}),
        "uploaded": jobs.was_uploaded(link.id),
        "embed": embed_url(link.id),
        "submission": {"source": as_text.program_text(link), "options": link.options.model_dump(mode="json")},
        "report": link.report.model_dump(mode="json"),
    }


@blueprint.get("/api/v1/links/<link_id>/passes/<int:number>")
def show_pass(link_id: str, number: int) -> dict[str, Any]:
    return api.show_pass(jobs.link(link_id).id, number)


@blueprint.get("/api/v1/links/<link_id>/outputs.npz")
def download_outputs(link_id: str) -> ResponseReturnValue:
    return api.download_outputs(jobs.link(link_id).id)


@blueprint.get("/api/v1/links/<link_id>/inputs")
def download_inputs(link_id: str) -> ResponseReturnValue:
    inputs = jobs.link(link_id).part("inputs") or abort(404, "This link's inputs are all drawn from its seed.")
    name = "inputs.npy" if inputs.startswith(b"\x93NUMPY") else "inputs.npz"
    return send_file(io.BytesIO(inputs), "application/octet-stream", as_attachment=True, download_name=name)


@blueprint.get("/api/v1/links/<link_id>/repro")
def download_repro(link_id: str) -> ResponseReturnValue:
    link = jobs.link(link_id)
    check_repro(link, jobs.links.settings.link_mb)  # so that no file is handed out that would not be taken back
    repro = io.BytesIO(pack_repro(link))
    return send_file(repro, "application/zip", as_attachment=True, download_name=f"lowerlab-{link_id}.zip")


@blueprint.get("/api/v1/links/<link_id>/markdown")
def show_markdown(link_id: str) -> ResponseReturnValue:
    link = jobs.link(link_id)
    return _markdown(link), {"Content-Type": "text/markdown; charset=utf-8"}


def _whole(view: PageView) -> dict[str, Any]:
    return dict(view)  # a dump leaves out the usual layout, and the reader's own would stay


def _share(job_id: str, view: PageView, notes: list[Note] | None) -> Link:
    link = jobs.share(job_id, view, notes)
    return link or abort(409, "The job has not finished yet. Share it when it has, or cancel it.")


def _markdown(link: Link) -> str:
    return as_text.markdown(link, _url(link), uploaded=jobs.was_uploaded(link.id))


def _url(link: Link) -> str:
    return url_for(".open_link", link_id=link.id, _external=True)
