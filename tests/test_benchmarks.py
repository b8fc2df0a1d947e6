"""The benchmarks and scripts use internals, and no other test would notice a rename."""

import ast
import importlib
import pkgutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BENCHMARKS = ROOT / "benchmarks"
# It runs in the peers' own environment, and uses nothing of ours.
MODULES = sorted({path.stem for path in BENCHMARKS.glob("*.py")} - {"speed_peers"})


@pytest.mark.parametrize("name", MODULES)
def test_a_benchmark_imports(name, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    assert Path(importlib.import_module(name).__file__).samefile(BENCHMARKS / f"{name}.py")


def test_what_the_scripts_import_of_ours_exists():
    """They are read and not imported: one needs atheris, and another starts work on import."""
    names = [
        f"{node.module}.{alias.name}"
        for script in (ROOT / "scripts").glob("*.py")
        for node in ast.walk(ast.parse(script.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("spacy_selective")
        for alias in node.names
    ]
    assert names
    for name in names:
        pkgutil.resolve_name(name)
