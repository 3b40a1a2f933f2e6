"""The files that go with a text which the command wrote, so that running the text gives the program's own answer.

The text's last line names them. They are named after their content, so a later dump cannot change an earlier one.

    # lowerlab: beside {"constants": "constants-3fa9c1d27b60.npz", "seed": 3}
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from compiler.common.contents import Contents
from compiler.common.record import Record
from compiler.common.text import text_unless_binary
from compiler.job.options import Options
from compiler.job.submission import Submission
from compiler.stored.link import digest_of
from lowerlab.notices import say

_COMMENT = re.compile(r"^# lowerlab: beside (.*)", re.MULTILINE)
_FileName = Annotated[str, Field(pattern=r"^[a-z]+-[0-9a-f]{12}\.npz$")]


class Beside(Record):
    constants: _FileName | None = None
    inputs: _FileName | None = None
    target: str = "opencl"
    seed: int = 0
    dim: dict[str, int] = {}

    @property
    def files(self) -> list[str]:
        return [name for name in (self.constants, self.inputs) if name]

    def as_comment(self) -> str:
        fields = self.model_dump_json(exclude_defaults=True)
        return "" if fields == "{}" else f"# lowerlab: beside {fields}\n"


def write_beside(folder: Path, submission: Submission, constants: bytes | None) -> Beside:
    names = {}
    for kind, data in (("constants", constants), ("inputs", submission.inputs)):
        if data is not None:
            names[kind] = f"{kind}-{digest_of(data)[:12]}.npz"
            (folder / names[kind]).write_bytes(data)
    return Beside.model_validate(names | submission.options.model_dump(include={"target", "seed", "dim"}))


def with_files_beside(program: Contents, folder: Path, inputs: bytes | None) -> Submission:
    """The user's own `inputs` take the place of the text's inputs and sizes."""
    if not (found := _COMMENT.search(text_unless_binary(program) or "")):
        return Submission(program, inputs=inputs)
    try:
        beside = Beside.model_validate_json(found[1])
        options = Options(target=beside.target, seed=beside.seed, dim=beside.dim if inputs is None else {})
    except ValidationError:
        say("the text's `# lowerlab: beside` line is damaged, so its weights and inputs are drawn from the seed.")
        return Submission(program, inputs=inputs)
    inputs = _read(folder, beside.inputs) if inputs is None else inputs
    return Submission(program, options, inputs, _read(folder, beside.constants))


def _read(folder: Path, name: str | None) -> bytes | None:
    try:
        return (folder / name).read_bytes() if name else None
    except OSError as error:
        say(f"cannot read {folder / str(name)} ({error.strerror}), so its arrays are drawn from the seed.")
        return None
