import pytest

from tasks.queues import broker_url
from tasks.settings import Settings, SettingsError


def test_given_values_replace_the_defaults():
    environment = {"LOWERLAB_RUN_SECONDS": " 5 ", "LOWERLAB_MEMORY_MB": ""}
    assert Settings.from_environment(environment) == Settings(run_seconds=5)


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "10s", "nan", "9" * 5000])
def test_a_senseless_value_is_refused_by_name(text):
    with pytest.raises(SettingsError, match=r"LOWERLAB_RUN_SECONDS .* the default, 30"):
        Settings.from_environment({"LOWERLAB_RUN_SECONDS": text})


@pytest.mark.parametrize(
    ("redis_url", "expected"),
    [
        ("unix:///run/r.sock", "redis+socket:///run/r.sock?virtual_host=0"),
        ("unix://:secret@/run/r.sock?db=2", "redis+socket://:secret@/run/r.sock?virtual_host=2"),
        ("redis://127.0.0.1:1/3", "redis://127.0.0.1:1/3"),
        ("rediss://127.0.0.1:1/3", "rediss://127.0.0.1:1/3?ssl_cert_reqs=required"),
    ],
)
def test_celery_is_given_the_same_redis(redis_url, expected):
    assert broker_url(redis_url) == expected
