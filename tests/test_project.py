"""The workflows of project.yml, and the sample that they run on."""

import shutil
import signal
import sys
from pathlib import Path

import pytest
from weasel.cli import run as project
from weasel.util import commands

from spacy_selective import cli

from . import tiny

ROOT = Path(__file__).parent.parent


def test_every_script_gets_the_same_arguments_on_windows(monkeypatch):
    overrides = {
        "vars.output": "my output",
        "vars.train": "C:/my data/new.csv",
        "vars.label": "#1 It's",
    }
    config = project.load_project_config(ROOT, overrides=overrides)
    scripts = [script for command in config["commands"] for script in command["script"]]
    for script in scripts:
        monkeypatch.setattr(commands, "is_windows", False)
        expected = commands.split_command(script)
        monkeypatch.setattr(commands, "is_windows", True)
        monkeypatch.setattr(sys, "argv", commands.split_command(script))
        cli.unquote_arguments()
        assert sys.argv == expected
        assert expected[2] in ("spacy_selective", "spacy_selective.cli.run_spacy")
        if expected[3] == "train":
            assert {overrides["vars.train"], "my output/model", "#1 It's", ""} <= set(expected)


def test_the_workflows_and_a_second_run(encoder, config, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "is_windows", True)  # Its splitting is the harder one to serve.
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for folder in ("assets", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "project.yml", tmp_path)
    monkeypatch.chdir(tmp_path)
    tiny.write_jsonl("assets/train.jsonl", tiny.read_jsonl("assets/train.jsonl")[:900])
    ran, run_command = [], project.run_command

    def run_here(command, **options):
        """Our own commands run in this process, which saves importing torch for each."""
        ran.append(command[3])
        if command[2] == "spacy_selective":
            monkeypatch.setattr(sys, "argv", command[2:])
            with pytest.raises(SystemExit, match=r"^0$"):
                cli.main()
        else:
            run_command(command, **options)

    monkeypatch.setattr(project, "run_command", run_here)
    overrides = {"vars.base_model": encoder, "vars.sts_model": encoder, "vars.config": str(config)}
    for workflow in ("all", "entities", "convert", "all", "review"):
        project.project_run(tmp_path, workflow, overrides=overrides)
    assert ran[:5] == ["train", "annotate", "fit", "evaluate", "apply"]
    assert ran[11:] == ["review", "monitor"]
    assert ran[5:11] == ["assemble", "calibrate", "evaluate", "apply", "convert", "convert"]


def test_the_sample_is_what_its_script_writes_and_no_text_crosses_files(tmp_path):
    script = {"__name__": "build", "__file__": str(ROOT / "assets/build.py")}
    exec((ROOT / "assets/build.py").read_text("utf-8"), script)
    script["main"](tmp_path)
    for file in tmp_path.iterdir():
        assert file.read_text("utf-8") == (ROOT / "assets" / file.name).read_text("utf-8")
    train, test = (
        {t for row in tiny.sides(tiny.read_jsonl(tmp_path / f"{n}.jsonl")) for t in row}
        for n in ("train", "test")
    )
    assert not train & test
