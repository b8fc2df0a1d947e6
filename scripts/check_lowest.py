"""Run the tests at the lowest version of every dependency that pyproject.toml admits."""

import re
import tempfile
import tomllib
from pathlib import Path

from environments import ROOT, new_environment, run

project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
ranges = [
    *project["dependencies"],
    *(r for e in project["optional-dependencies"].values() for r in e),
]
bounds = (re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement) for requirement in ranges)
with tempfile.TemporaryDirectory() as temporary:
    lowest = Path(temporary) / "lowest.txt"
    lowest.write_text("".join(f"{bound[1]}=={bound[2]}\n" for bound in bounds if bound))
    python = new_environment(lowest.parent, "-e", f"{ROOT}[dev,ray]", constraints=lowest)
    print(run(python, "-m", "pytest", "-q", cwd=ROOT)[-200:])
    print(
        run(ROOT / "scripts/loopback-only", python, "-m", "pytest", "-q", "-m", "ray", cwd=ROOT)[
            -200:
        ]
    )
