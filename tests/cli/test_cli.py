import resource
import shutil
import subprocess
import sys

import pytest

import spacy_selective as api

from .. import tiny


def test_help_imports_no_torch():
    script = (
        "import sys; from spacy_selective.cli import app;"
        "[app([*words, '--help'], standalone_mode=False) for words in ([], ['calibrate'])];"
        "assert not {'torch', 'spacy', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--max-risk" in done.stdout


def test_every_public_name_resolves():
    assert all(callable(getattr(api, name)) for name in api.__all__)


def test_the_whole_workflow_on_single_texts(cli, config, tmp_path):
    data, model = tiny.write_jsonl(tmp_path / "rows.jsonl", tiny.texts(900)), tmp_path / "model"
    notes, out = tmp_path / "notes.jsonl", tmp_path / "out"
    assert "Held-out accuracy" in cli("train", data, "-o", model, "--config", config).stdout
    assert "180" in cli("annotate", model, model / "heldout.jsonl", "-o", notes).stdout
    printed = cli(
        "fit", model, notes, "-o", out, "--method", "forest", "--annotation-score", "as1"
    ).stdout
    assert "estimate, out of fold" in printed
    assert "900 Docs" in cli("convert", data, "-o", tmp_path / "rows.spacy").stdout
    assert "Gain" in cli("evaluate", out, tmp_path / "rows.spacy", "-o", tmp_path / "report").stdout
    (tmp_path / "lines.txt").write_text("yes w1, w2\nno, w3, message\n")
    cli("apply", out, tmp_path / "lines.txt", "-o", tmp_path / "scored.jsonl", "--runtime", "onnx")
    assert [row["text"] for row in tiny.read_jsonl(tmp_path / "scored.jsonl")] == [
        "yes w1, w2",
        "no, w3, message",
    ]


@pytest.mark.parametrize(
    "command", ["train", "convert", "calibrate", "annotate", "evaluate", "apply"]
)
def test_a_missing_file_is_one_line(cli, calibrated, tmp_path, command):
    model = [] if command in ("train", "convert") else [calibrated]
    result = cli(
        command,
        *model,
        "missing.csv",
        "-o",
        tmp_path / ("out.spacy" if command == "convert" else "out"),
        status=1,
    )
    assert result.output == "Error: There is no file missing.csv. Check the path.\n"


@pytest.mark.parametrize("command", ["train", "threshold"])
def test_a_full_disk_is_one_message_and_loses_nothing(cli, calibrated, config, tmp_path, command):
    out, data = (
        shutil.copytree(calibrated, tmp_path / "out"),
        tiny.write_jsonl(tmp_path / "rows.jsonl", tiny.pairs(40)),
    )
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    arguments = [data, "--config", config] if command == "train" else [out, "--threshold", 0.5]
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limit[1]))
    try:
        result = cli(command, *arguments, "-o", out, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert "File too large" in result.stderr.splitlines()[-1]
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before
