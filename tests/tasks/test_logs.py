import json
import logging

import pytest

from tasks.logs import LineFormatter, secrets_in, set_up_logging
from tasks.settings import SettingsError

SECRETS = secrets_in({"LOWERLAB_TOKEN": 'open"sesame', "LOWERLAB_REDIS_URL": "rediss://:swordfish%21@lab.test:1"})


def line(as_json, message, error=None, **extra):
    details = (type(error), error, None) if error else None
    record = logging.getLogger().makeRecord("tasks.executor", logging.INFO, "", 0, message, (), details, extra=extra)
    return LineFormatter(as_json, SECRETS).format(record)


def test_extra_fields_are_written():
    expected = {"level": "info", "logger": "tasks.executor", "message": "job started", "job": "a1", "status": 200}
    assert json.loads(line(True, "job started", job="a1", status=200)).items() >= expected.items()
    text = line(False, "job started", job="a1", status=200)
    assert text.endswith('info tasks.executor: job started job="a1" status=200')


@pytest.mark.parametrize("as_json", [True, False])
def test_users_text_stays_on_its_line(as_json):
    assert line(as_json, "GET /a\nerror \x1b[2J", path="\r\n\u2028").isprintable()


@pytest.mark.parametrize("as_json", [True, False])
def test_secrets_are_hidden_in_messages_fields_and_tracebacks(as_json):
    text = line(as_json, "swordfish! at s3://key:other@bucket", ValueError("swordfish%21"), header='open"sesame')
    assert not any(secret in text for secret in ("swordfish", "other", "sesame")) and text.count("***") == 4


@pytest.mark.parametrize("name", ["LOWERLAB_LOG", "LOWERLAB_LOG_LEVEL"])
def test_a_wrong_choice_lists_the_right_ones(name):
    with pytest.raises(SettingsError, match=f"{name} is 'loud', but must be (text or json|debug, info)"):
        set_up_logging({name: "loud"})
