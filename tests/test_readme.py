"""The README's Python examples run, on what its workflows write."""

import re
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
    own = {"vars.output": "my output", "vars.train": "C:/my data/new.csv", "vars.label": "#1 It's"}
    config = project.load_project_config(ROOT, overrides=own)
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
            assert {own["vars.train"], "my output/model", "#1 It's", ""} <= set(expected)


def test_the_workflows_the_examples_and_a_second_run(
    encoder, config, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(commands, "is_windows", True)  # Its splitting is the harder one to serve.
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for folder in ("assets", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "project.yml", tmp_path)
    monkeypatch.chdir(tmp_path)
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
    own = {"vars.base_model": encoder, "vars.sts_model": encoder, "vars.config": str(config)}
    for workflow in ("all", "entities", "convert", "all", "review"):
        project.project_run(tmp_path, workflow, overrides=own)
    assert ran[:5] == ["train", "annotate", "fit", "evaluate", "apply"]
    assert ran[11:] == ["review", "monitor"]
    assert ran[5:11] == ["assemble", "calibrate", "evaluate", "apply", "convert", "convert"]

    capsys.readouterr()
    examples, names = (
        re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S),
        {},
    )
    for example in examples:
        exec(example, names)
    assert len(examples) == 2
    assert 0 < names["pair"]._.calibrated_conf < 1
    assert "Oslo" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_sample_is_what_its_script_writes_and_no_text_crosses_files(tmp_path):
    script = {"__name__": "build", "__file__": str(ROOT / "assets/build.py")}
    exec((ROOT / "assets/build.py").read_text("utf-8"), script)
    script["main"](tmp_path)
    for file in tmp_path.iterdir():
        assert tiny.read_jsonl(file) == tiny.read_jsonl(ROOT / "assets" / file.name)
    train, test = (
        {t for row in tiny.sides(tiny.read_jsonl(tmp_path / f"{n}.jsonl")) for t in row}
        for n in ("train", "test")
    )
    assert not train & test
