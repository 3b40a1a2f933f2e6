"""How a job's seeded values were drawn, as comments under the text of each stage.

Values are drawn to suit their use, and lowering hides the use: the weights of a matmul become one more buffer that is
read in a loop. With these comments, a stage is given the same values as the program that it came from.

    # lowerlab: input B {"shape": [480, 480], "fan_in": 480}
    # lowerlab: stand-in bias {"shape": [480]}
"""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, field, fields

import numpy as np
from pydantic import TypeAdapter, ValidationError

from compiler.common.arrays import Array
from compiler.ir.dtype import DType
from compiler.ir.origin import Origin, fault
from compiler.reference.needs import Need, draw

_COMMENT = re.compile(r'^[ \t]*# lowerlab: (input|stand-in) (\w+|".*?(?<!\\)") (.*)', re.MULTILINE)


@dataclass(frozen=True)
class Recipe(Need):
    """All that decides one array's values, besides its type and the seed."""

    shape: tuple[int, ...] = ()  # as first declared; a pass may flatten it
    stream: str = ""  # its first name, where the printer has had to change that
    zeros: bool = False  # the program writes it

    def __post_init__(self) -> None:
        are_small = all(abs(each) < 2**64 for each in (self.fan_in, *self.exactly) if isinstance(each, int))
        if not (are_small and self.fan_in >= 0 and self.lowest < math.inf and self.highest > -math.inf):
            raise ValueError("a number is out of range")

    def fits(self, shape: tuple[int, ...]) -> bool:
        return math.prod(self.shape) == math.prod(shape)

    def follow(self, name: str, shape: tuple[int, ...], dtype: DType, seed: int) -> Array:
        if self.zeros:
            return np.zeros(shape, dtype.name)
        return draw(self.stream or name, shape if self.shape else (), dtype, self, seed).reshape(shape)


_RECIPE = TypeAdapter(Recipe)


@dataclass(frozen=True)
class Seeding:
    inputs: dict[str, Recipe] = field(default_factory=dict)  # by the names in the text, like the next
    stand_ins: dict[str, Recipe] = field(default_factory=dict)  # also those that a pass has folded away

    def as_comments(self) -> str:
        kinds = {"input": self.inputs, "stand-in": self.stand_ins}
        return "".join(_comment(kind, *each) for kind, recipes in kinds.items() for each in recipes.items())


def read_seeding(text: str) -> Seeding:
    seeding = Seeding()
    for found in _COMMENT.finditer(text):
        kind, name, recipe = found.groups()
        recipes = seeding.inputs if kind == "input" else seeding.stand_ins
        try:
            recipes[json.loads(name) if name.startswith('"') else name] = _RECIPE.validate_json(recipe)
        except (ValidationError, ValueError):
            line = text.count("\n", 0, found.start()) + 1
            message = f"This comment says how `{name}` was seeded, but it is damaged."
            fix = "Delete the line. The values are then drawn to suit this text."
            raise fault(Origin.at(line, length=len(found[0])), "syntax", message, fix) from None
    return seeding


def _comment(kind: str, name: str, recipe: Recipe) -> str:
    unusual = {each.name: value for each in fields(recipe) if (value := getattr(recipe, each.name)) != each.default}
    spelt = name if name.isidentifier() and name.isascii() else json.dumps(name)
    return f"# lowerlab: {kind} {spelt} {json.dumps({'shape': recipe.shape} | unusual)}\n"
