"""New virtual environments outside the checkout, for the install checks."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(*command: object, cwd: Path, **environment: str) -> str:
    words = [str(word) for word in command]
    print("$", " ".join(words)[:200], flush=True)
    done = subprocess.run(
        words, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def new_environment(folder: Path, *requirements: object, constraints: Path) -> Path:
    """Returns its python. torch goes first, so that pip takes the pinned build and no other."""
    run(sys.executable, "-m", "venv", folder / "venv", cwd=folder)
    python = folder / "venv/bin/python"
    for wanted in (["torch"], requirements):
        run(python, "-m", "pip", "install", "--no-compile", "-c", constraints, *wanted, cwd=folder)
    return python
