import pytest

from lowerlab.stack.environment import checked_settings, unknown_variables
from tasks.settings import SettingsError


def test_a_misspelt_variable_is_named_and_its_value_is_not():
    assert unknown_variables({"LOWERLAB_TOKN": "secret", "LOWERLAB_ZZZ": "", "LOWERLAB_HOME": "", "PATH": ""}) == [
        "LOWERLAB_TOKN is not a setting, and is ignored. Did you mean LOWERLAB_TOKEN?",
        "LOWERLAB_ZZZ is not a setting, and is ignored.",
    ]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"CLIENT_JOBS": "9", "QUEUE_LENGTH": "5"}, r"CLIENT_JOBS \(9\) is more than LOWERLAB_QUEUE_LENGTH \(5\)"),
        ({"QUEUE_SECONDS": "90", "KEEP_SECONDS": "60"}, "forgotten while it waits"),
        ({"ALLOWED_HOSTS": "a.test, https://lab.test"}, "'https://lab.test', but takes bare host names"),
        ({"ALLOWED_HOSTS": "*"}, "wildcard"),
        ({"HOME": __file__}, "must be a folder"),
        ({"WEB_PROCESSES": "0"}, "LOWERLAB_WEB_PROCESSES is '0'"),
    ],
)
def test_senseless_settings(given, words):
    with pytest.raises(SettingsError, match=words):
        checked_settings({f"LOWERLAB_{name}": value for name, value in given.items()})


def test_one_limit_may_be_lowered_alone():
    environment = {"LOWERLAB_QUEUE_LENGTH": "5", "LOWERLAB_ALLOWED_HOSTS": "lab.test:8000, [::1]:80, fe80::1,"}
    assert checked_settings(environment).queue_length == 5
