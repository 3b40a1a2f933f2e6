"""The corpus: programs with their inputs, and the outputs or the diagnostic that each must give."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from tests.support.programs import compiled, run

CORPUS = Path(__file__).parent.parent / "corpus"


@dataclass(frozen=True)
class Case:
    folder: Path

    def __str__(self):
        return f"{self.folder.parent.name}/{self.folder.name}"

    @cached_property
    def facts(self):
        return json.loads((self.folder / "case.json").read_text())

    @property
    def program(self):
        model = self.folder / "model.onnx"
        return model.read_bytes() if model.exists() else next(self.folder.glob("program.*")).read_text()

    @cached_property
    def text(self):
        """For a model, the Relax text that it is imported as."""
        return self.program if isinstance(self.program, str) else self.compiled().report.model.text

    @property
    def inputs(self):
        path = self.folder / "inputs.npz"
        return dict(np.load(path)) if path.exists() else None

    @property
    def options(self):
        args, options = list(self.facts.get("args", [])), {}
        while args:
            name = args.pop(0).removeprefix("--").replace("-", "_")
            options[name] = True if name == "check" else args.pop(0)
        return options

    def compiled(self, **options):
        return compiled(self.program, **options | self.options)

    def run(self, text=None, **options):
        return run(text or self.program, self.inputs, **options | self.options)

    def assert_outputs(self, outputs):
        for name, wanted in np.load(self.folder / "expected.npz").items():
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(outputs[name], wanted, self.facts["rtol"], self.facts["atol"], strict=True)
            else:
                np.testing.assert_array_equal(outputs[name], wanted, strict=True)

    def assert_right(self, execution):
        report = execution.report
        assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics
        self.assert_outputs(execution.outputs)


ALL = [Case(path.parent) for path in sorted(CORPUS.rglob("case.json"))]
VALID = [case for case in ALL if "diagnostic" not in case.facts]
FAULTY = [case for case in ALL if "diagnostic" in case.facts]


def named(*names):
    return [Case(CORPUS / name) for name in names]
