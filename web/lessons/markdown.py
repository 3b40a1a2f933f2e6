"""Markdown that anyone may have written, as HTML that is safe to show: no raw HTML, no images, only plain links."""

from __future__ import annotations

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

_DIFF_TAGS = {"+": "ins", "-": "del"}


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A web address, or one with no scheme."""
        return re.match(r"(https?|mailto):|[^:]*($|[/?#])", url, re.IGNORECASE) is not None


def _highlight(code: str, language: str, _: str) -> str:
    if language != "diff":
        return ""
    lines = ((_DIFF_TAGS.get(line[:1], "span"), escape(line)) for line in code.splitlines())
    return "".join(f"<{tag}>{line}\n</{tag}>" for tag, line in lines)


_MARKDOWN = _Markdown("commonmark", {"html": False, "highlight": _highlight}).enable("table").disable("image")


def parse(text: str) -> list[Token]:
    return _MARKDOWN.parse(text)


def render(tokens: Sequence[Token]) -> Markup:
    for token in tokens:
        token.attrs.pop("style", None)  # a table's alignment, which the page's policy forbids
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h4"  # the guide has the higher ones
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def markdown(text: str) -> Markup:
    return render(parse(text))
