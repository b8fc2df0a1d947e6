"""The manual's snippets run as they are written, with tiny stand-ins for the hub's models."""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import spacy
from weasel.cli import run as project

from spacy_selective.cli.arguments import app
from spacy_selective.serving.setup import imported_code
from spacy_selective.training import config

from . import stand_ins, tiny
from .formats.make import with_weights
from .manual import checks, pages
from .served import serving

# These fetch public data sets.
ELSEWHERE = {"benchmarks.md", "paper.md"}
RUNNABLE = [name for name in pages.PAGES if pages.snippets(name) and name not in ELSEWHERE]
GUIDES = [name for name in RUNNABLE if pages.shown_output(name)]


def is_duplicate(a, b):
    """A rule that a stand-in can learn, as it cannot what a paraphrase is."""
    return "?" in a + b


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Runs a page once, after the one that it goes on from. Gives its variables and its output."""
    home, done = tmp_path_factory.mktemp("manual"), {}
    pages.copy_sample(home)
    pairs = tiny.read_jsonl(home / "assets/train.jsonl")[:900]
    for row in pairs:
        is_match = is_duplicate(row["text_a"], row["text_b"])
        row["label"] = "duplicate" if is_match else "not_duplicate"
    tiny.write_jsonl(home / "assets/train.jsonl", pairs)
    stand_ins.save_all(home)
    usual = home / "configs/default.cfg"  # A tiny model needs longer steps.
    usual.write_text(usual.read_text().replace("5e-5", "5e-3").replace("trees = 300", "trees = 20"))
    old = with_weights(pages.ROOT / "tests/formats/v1", tmp_path_factory.mktemp("old"))
    shutil.copytree(old / "certified", home / "old_pipeline")

    def run(name):
        if name not in done:
            if name in pages.GOES_ON_FROM:
                run(pages.GOES_ON_FROM[name])
            names = {}
            done[name] = names, [pages.run(x, names, is_duplicate) for x in pages.snippets(name)]
        return done[name]

    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(home):
        patch.setattr(config, "_SHIPPED", home / "configs")
        patch.setattr(project, "run_command", pages.run_command)
        patch.setattr(spacy.util, "is_package", lambda _: False)
        patch.setattr(sys, "path", [str(home), *sys.path])
        yield run
    imported_code.clear()


def wording(text):
    return re.sub(r"<?\d[\d,.]*", "0", " ".join(text.split()))


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_page_runs_and_gives_what_it_says(walk, name):
    names, printed = walk(name)
    checks.check(name, names)
    for snippet, output in zip(pages.snippets(name), printed, strict=True):
        # Other models give other figures and remarks, and maybe an alarm, but the same headline.
        if snippet.shown and re.match("spacy-selective (?!monitor)", snippet.code):
            headline = pages.without_warnings(snippet.shown).splitlines()[0]
            assert wording(headline) in wording(output), f"Run `make guides PAGES={name}`."


@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_has_a_check_and_quotes_only_figures_that_it_shows(name):
    assert name in checks.CHECKS
    prose = re.sub("```.*?```", "", pages.PAGES[name].read_text("utf-8"), flags=re.S)
    figures = re.compile(r"\d+\.\d%")
    assert set(figures.findall(prose)) <= set(figures.findall(pages.shown_output(name)))


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_guide_to_the_server_runs_and_gives_what_it_says(walk):
    def shape(text):  # Other models give other labels, figures and reasons.
        return wording(re.sub(r'("predicted":|"abstain_reason":)("\w+"|null)', r"\1", text))

    walk("routing.md")
    (start, _), *steps, _, _ = pages.session("serving.md")  # The last two leave loopback.
    with serving(lambda: app([*shlex.split(start)[1:], "--port", "0"], standalone_mode=False)) as x:
        for command, shown in steps:
            if command.startswith("spacy-selective"):
                pages.run_command(shlex.split(command), {0, 4})
                continue
            line = command.replace("localhost:8000", f"--noproxy '*' {x.url}")
            printed = subprocess.check_output(["bash", "-o", "pipefail", "-c", line], text=True)
            if "/metrics" in command:  # Both rows may have had the same outcome.
                assert sum(float(row.split()[-1]) for row in printed.splitlines()) == 2
            else:
                assert shape(printed) == shape(shown)
        x.score("One more ticket")
    assert [row["id"] for row in tiny.read_jsonl(Path("week1.jsonl"))] == [1, 2]
    assert [row["text"] for row in tiny.read_jsonl(Path("traffic.jsonl"))] == ["One more ticket"]
    assert Path("week1_tasks.xlsx").exists() and Path("monitoring/monitor.json").exists()
