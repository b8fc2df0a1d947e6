"""A message names the keyword in Python, and the flag on the command line."""

import ast
import logging
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.cli.arguments import app
from spacy_selective.core.errors import note, warn


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("These rows would pass --max-risk 0.06.", "These rows would pass max_risk=0.06."),
        ("--max-slowdown leaves no time.", "max_slowdown leaves no time."),
        (
            "Leave out --for-label, --as or --no-beam.",
            "Leave out for_labels, as_label or beam=False.",
        ),
        ("Name it with --text-a body (or --label).", 'Name it with text_a="body" (or `label`).'),
        ("Name it with --text-a 'it'\"'\"'s me'.", 'Name it with text_a="it\'s me".'),
        ("--text-b needs --text-a and --label.", "text_b needs text_a and `label`."),
        ("--method forest takes long.", 'method="forest" takes long.'),
        ("Pass --encoding utf-8 --force.", 'Pass encoding="utf-8", force=True.'),
        ("Try --label-map 0=no --label-map '1=a b'", 'Try label_map={"0": "no", "1": "a b"}'),
        ("Add --only spans, or `--zero-shot`.", 'Add only=["spans"], or zero_shot.'),
        (
            "The model's rows need --audit N, or users' do.",
            "The model's rows need audit=N, or users' do.",
        ),
    ],
)
def test_python_is_told_the_keyword_and_a_valid_value(written, shown):
    assert str(SelectiveError(written)) == shown
    assert str(SelectiveError(shown)) == shown


@pytest.mark.parametrize(
    "message",
    [
        "Run `threshold --max-risk R` on them.",
        "It cannot be '--force' or \"git push --force now\".",
        "There is no file --label.csv, a/--label or models--force.",
        "Only the command line has --code.",
    ],
)
def test_commands_quotes_and_other_dashes_stay(message):
    assert str(SelectiveError(message)) == message


def test_warnings_and_notes_are_spelled_too(caplog):
    with pytest.warns(SelectiveWarning, match=r"^Raise max_risk\.$"):
        warn("Raise --max-risk.")
    with caplog.at_level(logging.INFO, "spacy_selective"):
        note("Raise --max-risk.")
    assert caplog.messages == ["Raise max_risk."]


def test_a_users_file_and_columns_keep_their_names_also_when_pickled(cli, tmp_path):
    data, output = tmp_path / "push --force now.csv", tmp_path / "out.spacy"
    data.write_text("text,--max-risk,stars\nhello,0.1,5\nbye,0.2,1\n")
    with pytest.raises(SelectiveError) as raised:
        api.convert(data, output)
    error = pickle.loads(pickle.dumps(raised.value))
    for message in (str(error), printed := cli("convert", data, "-o", output, status=1).stderr):
        assert data.name in message and "text, --max-risk, stars" in message
    assert "with label=" in str(error) and "with --label " in printed


def test_one_mistake_from_both_sides(cli):
    printed = cli("threshold", "a", "-o", "b", "--max-risk", 5, status=1).stderr
    assert printed.startswith("Error: --max-risk is 5")
    with pytest.raises(SelectiveError, match=r"^max_risk is 5"):
        api.threshold("a", output="b", max_risk=5)


def test_the_keywords_are_known_before_any_command_is_imported():
    script = "from spacy_selective import SelectiveError; print(SelectiveError('Give --as.'))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "Give as_label.\n", done.stderr


def test_every_flag_in_a_message_exists():
    parameters = [x for command in get_command(app).commands.values() for x in command.params]
    known = {"--help", *(flag for x in parameters for flag in (*x.opts, *x.secondary_opts))}
    for file in Path(api.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert set(re.findall(r"(?<= )--[a-z][a-z-]*", node.value)) <= known, file
