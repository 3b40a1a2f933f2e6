"""A link's Markdown, rendered as a tracker that allows HTML would."""

import io
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from compiler.common.diagnostic import Diagnostic
from compiler.job.options import Options
from compiler.job.submission import Submission
from compiler.results.report import Check, DeviceSummary, Report
from compiler.stored.link import PageView, freeze
from compiler.stored.repro import pack_repro
from tests.support.processes import lowerlab
from tests.support.small_model import classifier
from tests.web.crafted import changed, open_repro, places, write_repro
from tests.web.links.test_links import share
from web.app import create_app
from web.link_store.store import LinkStore
from web.links import as_text

HOSTILE = "x`\n\n# Heading\n\n<script>alert(1)</script> ![a](//b.test/c) *d* ~~e~~ @admin www.f.test \x1b[2J\r```\n<hr>"
OUR_TAGS = {"p", "strong", "code", "pre"}
MARKS = [*"`*_~<>[]()#|&@\\!:$=-+\"' \n\r\t\x1b\u2028a1.", "```", "    ", "<b>", "&lt;", "http://a.test", "www.a.test"]


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text, self.live_text, self._in_code = [], "", "", False
        self.feed(MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.text += data
        self.live_text += "" if self._in_code else data


def assert_inert(markdown):
    """Trackers also link addresses and call names, anywhere outside code."""
    rendered = Rendered(markdown.replace("http://localhost/s/", ""))
    assert set(rendered.tags) <= OUR_TAGS and "\x1b" not in markdown
    assert not any(mark in rendered.live_text for mark in ("@", "#", "www.", "//", "$")), rendered.live_text
    return rendered


def link_saying(text):
    found = Diagnostic(code=text, message=text, fix=text, pass_name=text, line=1)
    device = DeviceSummary(name=text, kind="cpu", driver=text)
    report = Report(diagnostics=[found], device=device, check=Check(verdict="matches", reason=text))
    submission = Submission(f"x{text}".replace("\x1b", "").encode(), Options(device=f"x{text}", schedule=f"x{text}"))
    return freeze(submission, report, None, outputs=None, weights=None, peaks=None, view=PageView())


def test_an_unsupported_nodes_name_stays_text(api):
    model = classifier(first_node=HOSTILE)
    model.graph.node[0].op_type = "NoSuchOperator"
    path, report = api.finish(api.post_form(file=model.SerializeToString()))
    assert "Heading" in report["diagnostics"][0]["message"]
    markdown = api.get(f"/api/v1/links/{(link := share(api, path))['id']}/markdown").body.decode()
    assert "<script>alert(1)</script>" in assert_inert(markdown.replace(link["url"], "")).text


def test_no_field_of_an_uploaded_file_becomes_markup(tmp_path):
    web = create_app(f"unix://{tmp_path}/absent", LinkStore(str(tmp_path))).test_client()
    content, showing = open_repro(pack_repro(link_saying("plain"))), set()
    for path, *_ in places(content):
        file = write_repro(changed(content, path, lambda value: HOSTILE if isinstance(value, str | None) else value))
        answer = web.post("/api/v1/links", data={"file": (io.BytesIO(file), "repro.zip")})
        if answer.status_code == 201:
            markdown = web.get(f"/api/v1/links/{answer.json['id']}/markdown").text
            showing |= {path[-1]} if "<script>" in assert_inert(markdown).text else set()
    assert showing >= {"version", "name", "driver", "code", "message", "fix", "pass_name", "reason", "device"}


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(MARKS), max_size=12).map("".join))
def test_any_text_keeps_its_letters_and_adds_no_block(text):
    def blocks(rendered):
        return [tag for tag in rendered.tags if tag != "code"]

    plain, rendered = (assert_inert(as_text.markdown(link_saying(each), "URL", uploaded=False)) for each in ("x", text))
    assert blocks(rendered) == blocks(plain)
    assert "".join(text.replace("`", "").replace("\x1b", "\ufffd").split()) in "".join(
        rendered.text.replace("`", "").split()
    )


def test_an_ordinary_message_reads_as_it_was_written():
    said = "`A[i + 1]` reads 1,024 of the kernel's 2.5 MB (in main_kernel), so `B` is wrong: see `--check`."
    assert f"Reference: matches. {said}\n" in as_text.markdown(link_saying(said), "URL", uploaded=False)


@pytest.mark.parametrize("command", [["run"], ["backup-links", "copy", "--from"]], ids=lambda words: words[0])
def test_the_commands_errors_cannot_drive_the_terminal(tmp_path, command):
    name = "\x1b]0;title\x07.zip" if command == ["run"] else "\x1b]0;title\x07://store"
    (tmp_path / "\x1b]0;title\x07.zip").write_bytes(pack_repro(link_saying("x"))[:100])
    done = lowerlab(*command, name, cwd=tmp_path)
    assert "title" in done.stderr and "\x1b" not in done.stderr
