import pytest

from tests.support.corpus import FAULTY, VALID


@pytest.mark.parametrize("case", VALID, ids=str)
def test_on_the_device(case):
    execution = case.run()
    case.assert_right(execution)
    assert bool(execution.report.timings.kernels) == (case.options.get("target") != "llvm")


@pytest.mark.parametrize("case", VALID, ids=str)
def test_on_the_cpu(case):
    execution = case.run(target="llvm")
    case.assert_right(execution)
    assert execution.report.sources.opencl == ""


@pytest.mark.parametrize("case", VALID, ids=str)
def test_check_raises_no_alarm_for_a_generic_gpu(case):
    execution = case.run(profile="generic-gpu", check=True)
    if case.facts.get("needs"):
        assert [each.code for each in execution.report.diagnostics] == ["missing-extension"]
    else:
        case.assert_right(execution)
        notes = ["missing-library"] if '"clml"' in case.text or '"dnnl"' in case.text else []
        assert [each.code for each in execution.report.diagnostics] == notes


@pytest.mark.parametrize("profile", [None, "generic-gpu"])
@pytest.mark.parametrize("case", FAULTY, ids=str)
def test_fault_is_explained(case, profile):
    report, wanted = case.run(profile=profile).report, case.facts["diagnostic"]
    error = report.diagnostics[0]
    assert (report.status, error.code) == ("rejected", wanted["code"])
    assert error.fix
    assert "lines" not in wanted or error.line in wanted["lines"]
