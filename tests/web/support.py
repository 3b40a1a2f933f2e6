"""What a script does to the API, and what a visitor does to the page."""

import contextlib
import http.client
import io
import json
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from playwright.sync_api import expect
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

PATIENCE_SECONDS = 60

# It would run for centuries. Unlike an endless loop, it is not something that a C compiler may delete.
SPINNING_KERNEL = """
@T.prim_func
def main(A: T.Buffer((2,), "int32")):
    for i, j in T.grid(2000000000, 2000000000):
        A[0] = A[0] * A[0] + j
"""


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.headers.get_content_type() == "application/json"
        return json.loads(self.body)


class Api:
    def __init__(self, url):
        self.address = urlsplit(url).netloc

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=PATIENCE_SECONDS)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post_json(self, value, headers=None, path="/api/v1/jobs"):
        return self.request("POST", path, json.dumps(value), {"Content-Type": "application/json", **(headers or {})})

    def post_form(self, path="/api/v1/jobs", **fields):
        """Bytes go as files, and strings as text."""
        files = {name: FileStorage(io.BytesIO(data), name) for name, data in fields.items() if isinstance(data, bytes)}
        boundary, body = encode_multipart(fields | files)
        headers = {"Content-Type": f'multipart/form-data; boundary="{boundary}"'}
        return self.request("POST", path, body, headers)

    def finish(self, answer):
        """The path and the report of the job that `answer` accepted."""
        assert answer.status == 202, answer.body
        path = f"/api/v1/jobs/{answer.json['id']}"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (job := self.get(path).json)["state"] != "done":
            assert time.monotonic() < deadline, job["step"]
            time.sleep(0.05)
        return path, job["report"]

    def run(self, source, **options):
        return self.finish(self.post_json({"source": source, "options": options}))


class Playground:
    def __init__(self, page):
        self.page = page
        self.console_errors = []
        self.status = page.locator("#status")
        self.stage = page.locator("#stage")
        self.program = page.get_by_role("textbox", name="Program")
        self.schedule = page.get_by_role("textbox", name="Schedule")
        page.on("console", lambda message: message.type == "error" and self.console_errors.append(message.text))
        page.on("pageerror", lambda error: self.console_errors.append(str(error)))

    @property
    def job_id(self):
        return self.page.locator("#job").get_attribute("data-id")

    def wait_until_done(self):
        expect(self.page.locator("#job")).to_have_attribute("data-state", "done")

    @contextlib.contextmanager
    def new_job(self, wait=True):
        """What the block does must start a job."""
        previous = self.job_id
        yield
        expect(self.page.locator("#job")).not_to_have_attribute("data-id", previous)
        if wait:
            self.wait_until_done()

    def pick(self, title):
        with self.new_job():
            self.page.get_by_label("Example").select_option(label=title)

    def type_over(self, editor, text):
        editor.focus()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def run(self, wait=True):
        with self.new_job(wait):
            self.page.keyboard.press("Control+Enter")

    def open_tab(self, name):
        self.page.get_by_role("tab", name=name).click()
        return self.page.get_by_role("tabpanel", name=name)

    def open_pass(self, name):
        self.page.locator(f'.pass[data-key="{name}"]').click()
        self.expect_pass(name)

    def expect_pass(self, name):
        expect(self.stage.get_by_role("heading")).to_have_text(name)

    def lines(self, kind, containing):
        """The diff's "added" or "removed" lines that contain some text."""
        return self.stage.locator(f"code.{kind}", has_text=containing)
