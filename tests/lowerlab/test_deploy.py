"""The files in deploy/, as far as they can be tried with no container engine. Each test needs its tool on PATH."""

import contextlib
import http.client
import json
import os
import shutil
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from lowerlab.stack.environment import checked_settings, unknown_variables
from tests.support.deployment import DEPLOY, configured, free_port
from tests.support.jobs import DOUBLE
from tests.support.processes import Server, wait_for
from tests.web.support import Answer, Api


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"This test needs {tool} on PATH.")


@pytest.mark.parametrize("arguments", [[], ["https://lab.test", "internal"], ["lab.test", "yes"], ["a", "internal"]])
def test_configure_refuses_bad_arguments_and_keeps_an_earlier_password(tmp_path, arguments):
    deploy = configured(tmp_path)
    before = (deploy / ".env").read_text()
    assert subprocess.run([deploy / "configure", *arguments], capture_output=True).returncode == 2
    assert (deploy / ".env").read_text() == before
    assert [(deploy / name).stat().st_mode & 0o077 for name in (".env", "secrets")] == [0, 0]


@pytest.mark.long
@needs("docker-compose")
def test_every_container_is_locked_down_and_its_settings_are_ours(tmp_path):
    command = ["docker-compose", "--profile", "nvidia", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=configured(tmp_path, "lab.test")))["services"]
    for service in services.values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert set(service["deploy"]["resources"]["limits"]) == {"cpus", "memory", "pids"}
        assert unknown_variables(service["environment"]) == []
        checked_settings(service["environment"])
    assert {port["published"] for service in services.values() for port in service.get("ports", [])} == {
        "80",
        "443",
        "6380",
    }


@pytest.mark.long
@needs("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "lowerlab-worker.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/lowerlab", sys.prefix))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr


class SecureApi(Api):
    def __init__(self, port, authority):
        self.port, self.context = port, ssl.create_default_context(cafile=authority)

    def connect(self):
        return http.client.HTTPSConnection("localhost", self.port, context=self.context, timeout=60)

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())


@contextlib.contextmanager
def proxy_in_front_of(url, folder):
    """Caddy on the Compose file's configuration, with only its addresses changed."""
    port, text = free_port(), (DEPLOY / "Caddyfile").read_text().replace("web:8000", urlsplit(url).netloc)
    text = text.replace("8080", f"{free_port()}\n\tdefault_bind 127.0.0.1").replace("8443", str(port))
    (folder / "Caddyfile").write_text(text)
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "SITE": "localhost", "SITE_TLS": "internal"}
    log = folder / "caddy.log"
    with log.open("w") as file, subprocess.Popen(["caddy", "run"], cwd=folder, env=environment, stderr=file) as caddy:
        try:
            wait_for(lambda: "certificate obtained successfully" in log.read_text() or caddy.poll() is not None)
            yield SecureApi(port, folder / ".local/share/caddy/pki/authorities/local/root.crt")
        finally:
            caddy.kill()


@pytest.mark.long
@needs("caddy")
def test_a_job_through_the_proxy(playground, tmp_path):
    environment = {"LOWERLAB_REDIS_URL": playground.redis_url, "LOWERLAB_PROXIES": "1", "LOWERLAB_LOG": "json"}
    with (
        Server(tmp_path, "web", "--bind", "0", environment=environment) as web,
        proxy_in_front_of(web.url, tmp_path) as api,
    ):
        page = api.get("/")
        assert page.status == 200 and page.headers["Strict-Transport-Security"]
        assert api.get("/metrics").status == 404 and Api(web.url).get("/metrics").status == 200
        headers = {"Origin": f"https://localhost:{api.port}", "X-Forwarded-For": "192.0.2.1"}
        path, report = api.finish(api.post_json({"source": DOUBLE}, headers))
    assert report["check"]["verdict"] == "matches"
    records = [json.loads(line) for line in web.log.splitlines()]
    assert {record["client"] for record in records if "client" in record} == {"127.0.0.1"}
    assert path.rpartition("/")[2] in {record.get("job") for record in records}
