"""The manual's snippets run as they are written, from a folder like the repository's."""

import contextlib
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import openpyxl
import pytest
import spacy
from spacy.cli import app as spacy_app
from typer.testing import CliRunner
from weasel.cli import run as project

from spacy_selective.cli.arguments import app
from spacy_selective.serving.setup import imported_code
from spacy_selective.training import config

from . import stand_ins, tiny
from .formats.make import with_weights

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# These fetch public data sets, or have a test of their own.
ELSEWHERE = {"benchmarks.md", "paper.md", "other-models.md"}
GOES_ON_FROM = {
    "cascades.md": ["routing.md"],
    "distilling.md": ["routing.md"],
    "new-labels.md": ["routing.md"],
    "calibrating.md": ["duplicates.md", "entities.md"],
    **{
        f"{name}.md": ["routing.md"] for name in ("review", "production", "thresholds", "reference")
    },
}


def snippets(page):
    found = re.findall(r"```(bash|python)\n(.*?)```", page.read_text("utf-8"), re.S)
    # An install needs the network, and Ray and an LLM's server the namespace of their own tests.
    return [
        snippet
        for snippet in found
        if not re.search("pip install|import ray|--base-url", snippet[1])
    ]


def fill_in(path):
    """As a reviewer who agrees with the model, but for the sample's new subject."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.iter_rows()
    at = {cell.value: column for column, cell in enumerate(header)}
    for row in rows:
        is_new = "team" in at and row[at["team"]].value == "travel"
        shown = row[at["predicted" if "predicted" in at else "suggested"]].value
        row[at["label"]].value = "travel" if is_new else shown
    book.save(path)


def run_command(words, status=0, **_):
    """In this process, which saves importing torch for each."""
    if words == ["make", "run"]:
        words = ["spacy", "project", "run", "all"]
    if words[1] == "project" and len(words) == 4:  # Its default is the folder of the import.
        words = [*words, "."]
    if words[1] == "-m":
        words = [words[2].replace("spacy_selective.cli.run_spacy", "spacy"), *words[3:]]
    program = {"spacy": spacy_app, "spacy-selective": app, "spacy_selective": app}[words[0]]
    result = CliRunner().invoke(program, words[1:], catch_exceptions=False)
    assert result.exit_code == status, result.output


def run_page(page, names):
    for language, code in snippets(page):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                if tasks := re.fullmatch(r"# Fill in the column `label` of (\S+)\.", line):
                    fill_in(tasks[1])
                elif not line.startswith("make test"):
                    run_command(shlex.split(line, comments=True), 4 * ("status 4" in line))


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Runs a page once, after those that it goes on from, and gives the names that it defined."""
    home, done = tmp_path_factory.mktemp("manual"), {}
    for folder in ("assets", "configs"):
        shutil.copytree(ROOT / folder, home / folder)
    shutil.copy(ROOT / "project.yml", home)
    pairs = tiny.read_jsonl(home / "assets/train.jsonl")[:900]
    for row in pairs:  # A rule that a stand-in can learn, as it cannot what a paraphrase is.
        row["label"] = "duplicate" if "?" in row["text_a"] + row["text_b"] else "not_duplicate"
    tiny.write_jsonl(home / "assets/train.jsonl", pairs)
    stand_ins.save_all(home)
    usual = home / "configs/default.cfg"  # A tiny model needs longer steps.
    usual.write_text(usual.read_text().replace("5e-5", "5e-3").replace("trees = 300", "trees = 20"))
    old = with_weights(ROOT / "tests/formats/v1", tmp_path_factory.mktemp("old"))
    shutil.copytree(old / "certified", home / "old_pipeline")

    def run(name):
        if name not in done:
            for earlier in GOES_ON_FROM.get(name, ()):
                run(earlier)
            run_page(next(page for page in PAGES if page.name == name), names := {})
            done[name] = names
        return done[name]

    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(home):
        patch.setattr(config, "_SHIPPED", home / "configs")
        patch.setattr(project, "run_command", run_command)
        patch.setattr(spacy.util, "is_package", lambda _: False)
        patch.setattr(sys, "path", [str(home), *sys.path])
        yield run
    imported_code.clear()


@pytest.mark.parametrize(
    "name", [page.name for page in PAGES if snippets(page) and page.name not in ELSEWHERE]
)
def test_a_page_runs_and_writes_what_it_says(walk, name):
    walk(name)
    code = "".join(code for _, code in snippets(next(page for page in PAGES if page.name == name)))
    assert [out for out in re.findall(r"--output (\S+)", code) if not Path(out).exists()] == []


def test_what_the_walks_give(walk):
    assert 0 < walk("README.md")["pair"]._.calibrated_conf < 1
    router = walk("routing.md")["nlp"].get_pipe("selective_classifier")
    assert router.operating_point["overall"]["certified"]
    assert set(walk("tags.md")["nlp"]("Hello")._.tags) == set(router.labels)
    walk("redaction.md")
    assert all(list(row) == ["redacted", "mask"] for row in tiny.read_jsonl("clean.jsonl"))
    assert "█" in Path("clean.jsonl").read_text("utf-8")


def test_the_upgrade_writes_the_current_format_and_keeps_the_certificate(walk):
    walk("CHANGELOG.md")
    old, new = (spacy.load(f"{age}_pipeline") for age in ("old", "new"))
    saved = json.loads(Path("new_pipeline/selective_cats/selector.json").read_text("utf-8"))
    assert saved["format_version"] == 3
    assert new.get_pipe("selective_cats").operating_point["overall"]["certified"]
    assert new("yes w1")._.selective == old("yes w1")._.selective


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
