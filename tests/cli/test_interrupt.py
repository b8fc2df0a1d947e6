import signal
import subprocess
import sys

import pytest

# A real Ctrl-C, at the moment at which a module is first imported, or as the process ends.
SCRIPT = """
import atexit, runpy, signal, sys
moment = sys.argv.pop(1)
signal.signal(signal.SIGINT, getattr(signal, sys.argv.pop(1)))
press = lambda: signal.raise_signal(signal.SIGINT)
sys.addaudithook(lambda event, what: event == "import" and what[0] == moment and press())
if moment == "exit":
    atexit.register(press)
runpy.run_module("spacy_selective", run_name="__main__")
"""


def interrupted(moment, *arguments, handler="default_int_handler"):
    command = [sys.executable, "-c", SCRIPT, moment, handler, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("moment", ["typer", "rich.console", "numpy"])
def test_ctrl_c_while_it_starts_is_quiet(moment, tmp_path):
    done = interrupted(moment, "convert", "missing.csv", "-o", tmp_path / "a.spacy")
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "")


def test_ctrl_c_after_the_help_is_quiet():
    done = interrupted("exit", "--help")
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "")


def test_an_ignored_ctrl_c_stays_ignored():
    assert interrupted("typer", "--help", handler="SIG_IGN").returncode == 0
