"""What a user hands in."""

from __future__ import annotations

from dataclasses import dataclass, field

from compiler.common.contents import Contents
from compiler.job.options import Options

MAX_NAME_CHARACTERS = 255


@dataclass(frozen=True)
class Submission:
    program: Contents  # the file as it came, or a model's files as a zip; the compiler works out its format
    options: Options = field(default_factory=Options)
    inputs: bytes | None = None  # an .npz archive keyed by parameter name; what it lacks is drawn from the seed
    constants: bytes | None = None  # an .npz archive for the constants that the text names but has no data for
    name: str = ""  # of the file, without its folder. It is only ever shown, and no result depends on it

    @property
    def size(self) -> int:
        """Of the program and its weights, in bytes."""
        return len(self.program) + len(self.constants or b"")
