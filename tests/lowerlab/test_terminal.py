import pytest

from compiler.common.diagnostic import Diagnostic, Related
from compiler.job.options import Options
from compiler.job.submission import Submission
from compiler.results.report import Report
from lowerlab.commands.jobs import exit_status, export, run
from lowerlab.commands.shrink import shrink
from lowerlab.commands.tune import tune
from lowerlab.terminal import SourceFile, show_diagnostics


@pytest.fixture
def shown(capsys):
    def show(content, **place):
        report = Report(diagnostics=[Diagnostic(code="c", message="[bold]m", **place)])
        show_diagnostics(report, {"source": SourceFile("f", content)})
        return capsys.readouterr().err.rstrip().splitlines()

    return show


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_carets_line_up_after_tabs_and_wide_characters(shown, encoding):
    assert shown("first\r\n\t変 = bad\r\n".encode(encoding), line=2, column=6, end_line=2, end_column=9) == [
        "error[c]: [bold]m",
        "   --> f:2:6",
        "   2 |     変 = bad",
        "     |          ^^^",
    ]


def test_a_related_line_is_shown_too(shown):
    lines = shown(b"  a = 1\nb\n", line=2, related=[Related(line=1, message="here"), Related(line=9, message="gone")])
    assert lines[-3:] == ["   1 |   a = 1", "     |   ^^^^^ here", "line 9: gone"]


def test_a_long_line_is_cut_around_the_fault(shown):
    *_, excerpt, carets = shown(b"x" * 5000 + b"!" + b"x" * 5000, line=1, column=5001, end_column=5002)
    assert len(excerpt) < 200 and excerpt.index("!") == carets.index("^")


def test_a_program_cannot_drive_the_terminal(shown):
    assert "   1 | ?[2J" in shown(b"\x1b[2J", line=1)


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [("ok", None, 0), ("wrong", None, 1), ("failed", "crashed", 1), ("rejected", "internal", 3), ("failed", "lost", 3)],
)
def test_exit_status(status, code, expected):
    report = Report(status=status, diagnostics=[Diagnostic(code=code, message="")] if code else [])
    assert exit_status(report, Submission(b"")) == expected


def test_the_command_has_every_option():
    """`export` and `shrink` are no flags of `run`, but commands of their own. The search's are flags of `tune`."""
    assert set(Options.model_fields) - {parameter.name for parameter in (*run.params, *tune.params)} == {
        export.name,
        shrink.name,
        "ignore_script_target",  # giving `--target` says as much
        "ignore_script_host",
        "keep_constants",  # `compile --dump` sets it
    }
    assert {each.opts[0] for each in run.params} <= {each.opts[0] for each in tune.params}
