import inspect
import json
import re
import resource
import shutil
from pathlib import Path

import pytest
import spacy
from typer.main import get_command

import spacy_selective as api
from spacy_selective.cli.arguments import app

from .. import tiny


def test_the_public_names_are_those_of_the_reference():
    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    documented = set(re.findall(r"^\| `(\w+)[( ][^|]*` \|", reference, re.MULTILINE)) - {"paper"}
    others = {"Judgement", "SelectiveError", "CertificationError", "SelectiveWarning"}
    assert set(api.__all__) == documented | others
    assert all(getattr(api, name).__name__ == name for name in api.__all__)


@pytest.mark.parametrize("name", sorted(set(get_command(app).commands) - {"paper"}))
def test_the_flags_of_a_command_are_the_keywords_of_its_function(name):
    function, command = getattr(api, name), get_command(app).commands[name]
    parameters = inspect.signature(function).parameters.values()
    keywords = {x.name: x.default for x in parameters if x.kind is x.KEYWORD_ONLY}
    flags = {
        flag.name: inspect.Parameter.empty if flag.required else flag.default
        for flag in command.params
        if flag.param_type_name == "option"
    }
    for other in ("code", "gpu", "verbose", "output"):
        flags.pop(other, None)
    keywords.pop("output", None)
    flags.pop("labelled", None)  # `cascade` takes it by position in Python.
    assert flags == keywords
    assert all(f"\n    {keyword}: " in function.__doc__ for keyword in keywords)
    required = {x.name: "x" for x in parameters if x.default is x.empty}
    with pytest.raises(TypeError, match=rf"^{name}\(\) .*unexpected keyword argument 'typo'"):
        function(**required, typo=1)


def test_the_positional_arguments_are_those_of_the_release():
    for name, expected in {
        "train": "data output",
        "annotate": "model heldout output",
        "fit": "model annotations output",
        "calibrate": "model labelled output",
        "threshold": "pipeline labelled",
        "match": "pipeline texts output",
        "convert": "data output",
        **dict.fromkeys(("evaluate", "apply", "review", "monitor"), "pipeline data output"),
    }.items():
        parameters = inspect.signature(getattr(api, name)).parameters.values()
        assert [x.name for x in parameters if x.kind is not x.KEYWORD_ONLY] == expected.split()


def test_the_whole_workflow_on_single_texts(cli, config, tmp_path):
    data, model = tiny.write_jsonl(tmp_path / "rows.jsonl", tiny.texts(900)), tmp_path / "model"
    notes, out = tmp_path / "notes.jsonl", tmp_path / "out"
    trained = cli("train", data, "-o", model, "--config", config, "--verbose").stdout
    annotated = cli("annotate", model, model / "heldout.jsonl", "-o", notes).stdout
    right = [row["correct"] for row in tiny.read_jsonl(notes)[1:]]
    assert f"right on {sum(right) / 180:.1%} of 180 held-out" in trained.splitlines()[0]
    assert re.search(rf"^\s*3 +\S+ +{sum(right) / 180:.1%}$", trained, re.MULTILINE)
    assert annotated.startswith(f"The model is right on {sum(right) / 180:.1%} of its 180 ")
    options = ["--method", "forest", "--annotation-score", "as1", "--coverage", 0.5]
    fitted = cli("fit", model, notes, "-o", out, *options).stdout
    cut = spacy.load(out).get_pipe("selective_classifier").operating_point["overall"]
    assert f"{cut['coverage']:.1%} of the 180 rows, and {cut['risk']:.1%} of those" in fitted
    assert f"The threshold is {cut['threshold']:.4g}, and comes with no guarantee" in fitted
    assert "900 Docs" in cli("convert", data, "-o", tmp_path / "rows.spacy").stdout
    evaluated = cli("evaluate", out, tmp_path / "rows.spacy", "-o", tmp_path / "report").stdout
    pooled = json.loads((tmp_path / "report/metrics.json").read_text())["pooled"]
    assert evaluated.startswith(f"In rows.spacy, it answers {pooled['coverage']:.1%} of the 900 ")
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
