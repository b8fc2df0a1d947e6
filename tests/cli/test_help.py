"""`--help` opens with an example that works, and puts the everyday options first."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from spacy_selective.cli.arguments import app

COMMANDS = get_command(app).commands


def examples(shown):
    block = re.match(r"(?:.+\n)+\nExample:\n((?:  .+\n)+)", shown)
    assert block, "The command's docstring needs a summary, an empty line and an example."
    return [words for line in block[1].splitlines() if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_opens_with_examples_that_parse(cli, name):
    shown = cli(*name.split(), "--help").stdout
    found = examples(shown)
    assert found and (not name or found[0][1] == name)
    for program, command, *arguments in found:
        assert program == "spacy-selective"
        if arguments != ["--help"]:  # This raises on an unknown flag, a bad value or a missing one.
            COMMANDS[command].make_context(command, arguments)
    assert not re.search(r"<\w+>|\bNone\b", shown)


@pytest.mark.parametrize("name", COMMANDS)
def test_few_options_come_first_and_each_is_shown_once_with_a_sentence(cli, name):
    shown = cli(name, "--help").stdout.partition("\nUsage: ")[2]
    groups = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", shown, re.M))
    flags = {title: re.findall(r"^  (?:-\w, )?(--[\w-]+)", x, re.M) for title, x in groups.items()}
    assert list(groups)[:2] == ["Arguments", "Options"] and 1 <= len(flags["Options"]) <= 8
    options = [x for x in COMMANDS[name].params if x.param_type_name == "option"]
    listed = sorted(flag for group in flags.values() for flag in group)
    assert listed == sorted(["--help", *(max(x.opts, key=len) for x in options)])
    assert {x.opts[0] for x in options if x.required} <= set(flags["Options"])
    assert [x.name for x in COMMANDS[name].params if not re.search(r'\."?$', x.help)] == []


def test_the_program_lists_every_command_and_starts_with_calibrate(cli):
    listed = re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.M)
    assert listed[0] == "calibrate" and sorted(listed) == sorted(COMMANDS)


def test_help_and_version_import_nothing_slow():
    script = (
        "import sys; from spacy_selective.cli.arguments import app;"
        f"calls = [['--version'], ['--help'], *([name, '--help'] for name in {[*COMMANDS]})];"
        "[app(words, standalone_mode=False) for words in calls];"
        "assert not {'torch', 'spacy', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert done.stdout.startswith(f"spacy-selective {project['project']['version']}\n")
    assert "--max-risk" in done.stdout
