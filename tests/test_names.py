"""A reader who searches for a class finds one."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for package in ("compiler", "lowerlab", "tasks", "web"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.parse(path.read_text(encoding="utf-8")).body:
                if isinstance(node, ast.ClassDef):
                    files[node.name].append(path.relative_to(ROOT))
    assert "Engine" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
