"""Run inside `oclgrind`: runs the named corpus cases, or the files given, as `generic-gpu` would get them."""

import sys
from pathlib import Path

from tests.support.corpus import named
from tests.support.programs import run

OPTIONS = {"profile": "generic-gpu", "device": "oclgrind"}

for name in sys.argv[1:]:
    print("case:", name, file=sys.stderr, flush=True)
    if name.endswith(".py"):
        assert run(Path(name).read_text(), **OPTIONS).report.timings.kernels
    else:
        (case,) = named(name)
        case.assert_right(case.run(**OPTIONS))
