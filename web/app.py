"""The application factory."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from flask import Flask
from htmx_flask import Htmx
from jinja2 import StrictUndefined

import templates
from tasks.client import Settings
from web import api, boundary, clients, comparison, errors, formatting, pages, searches, security, service, submissions
from web.follow import routes as follow_routes
from web.lessons import routes as lesson_routes
from web.links import routes as link_routes
from web.links.jobs import JobsAndLinks
from web.links.store import LinkStore
from web.static_files import serve_static_files
from web.timeline import routes as timeline_routes
from web.viewer import routes as viewer_routes

_VIEWS = [
    pages,
    follow_routes,
    boundary,
    timeline_routes,
    searches,
    comparison,
    link_routes,
    viewer_routes,
    lesson_routes,
    api,
]


def create_app(redis_url: str, links: LinkStore, allowed_hosts: Sequence[str] = ()) -> Flask:
    """A web server for the workers on `redis_url`. It answers to loopback names and to `allowed_hosts`."""
    app = Flask(__name__, template_folder=Path(templates.__file__).parent)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    app.config["MAX_CONTENT_LENGTH"] = app.config["MAX_FORM_MEMORY_SIZE"] = submissions.MAX_REQUEST_BYTES
    app.jinja_env.filters.update(formatting.FILTERS)

    settings = Settings.from_environment()
    Htmx(app)
    clients.trust_proxies(app, settings.proxies)
    service.connect(app, JobsAndLinks(redis_url, links))
    security.protect(app, allowed_hosts)
    errors.explain_errors(app)
    for views in _VIEWS:
        app.register_blueprint(views.blueprint)
    serve_static_files(app)
    return app
