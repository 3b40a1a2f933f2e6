"""What MkDocs needs to know of lowerlab. A page that starts with `generated: true` is a template over `facts.py`."""

from __future__ import annotations

from jinja2 import StrictUndefined, Template
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from docs.tooling import facts
from web.server.static_files import STATIC

_OF_THE_PLAYGROUND = ("logo.svg", "js/theme.js", "css/theme.css", "vendor/inter.woff2", "vendor/jetbrains-mono.woff2")


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name in _OF_THE_PLAYGROUND:
        files.append(File.generated(config, f"static/{name}", abs_src_path=str(STATIC / name)))


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if not page.meta.get("generated"):
        return markdown
    template: Template = Template(markdown, trim_blocks=True, undefined=StrictUndefined)
    return template.render(vars(facts))
