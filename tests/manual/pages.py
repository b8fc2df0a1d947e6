"""Read the manual's pages, and run their snippets in the working folder.

A block of `output` right after a snippet is what that snippet prints with the real models.
A first line of `...` stands for warnings, and a last one for all from "Next:" on.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import openpyxl
from spacy.cli import app as spacy_app
from typer.testing import CliRunner

from spacy_selective.cli.arguments import app

ROOT = Path(__file__).parents[2]
PAGES = {
    "README.md": ROOT / "README.md",
    "CHANGELOG.md": ROOT / "CHANGELOG.md",
    **{x.relative_to(ROOT / "docs").as_posix(): x for x in sorted(ROOT.glob("docs/**/*.md"))},
}
GOES_ON_FROM = {
    **dict.fromkeys(("cascades.md", "distilling.md", "new-labels.md", "review.md"), "routing.md"),
    **dict.fromkeys(("production.md", "thresholds.md", "reference.md"), "routing.md"),
    **dict.fromkeys(("reference/confidence.md", "reference/models.md"), "routing.md"),
    "reference/matching.md": "duplicates.md",
    "reference/review.md": "review.md",
}
"""The page whose files another one needs."""

_CUT = "...\n"
_SNIPPET = re.compile(r"```(bash|python)\n(.*?)```(?:\n\n```output\n(.*?)```)?", re.S)
# An install needs the network, and Ray and an LLM's server the namespace of their own tests.
_RUNS_ELSEWHERE = re.compile("pip install|import ray|--base-url|make test")


@dataclass(frozen=True)
class Snippet:
    """A block of code. `shown` is the block of output after it, at `place` in the page's text."""

    language: str
    code: str
    shown: str | None
    place: tuple[int, int]


def snippets(name):
    """Return the snippets of the page `name` that can run here."""
    found = _SNIPPET.finditer(PAGES[name].read_text("utf-8"))
    return [Snippet(*x.groups(), x.span(3)) for x in found if not _RUNS_ELSEWHERE.search(x[2])]


def session(name):
    """Return each command in the page's blocks of `console`, with the output that it shows."""
    text = "".join(re.findall("```console\n(.*?)```", PAGES[name].read_text("utf-8"), re.S))
    return re.findall(r"^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)", text, re.M)


def shown_output(name):
    """Return all the output that the page `name` shows."""
    return "".join(snippet.shown or "" for snippet in snippets(name))


def copy_sample(folder):
    """Put into `folder` the files of the repository that the pages use."""
    for name in ("assets", "configs"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "project.yml", folder)


def run(snippet, names, is_duplicate):
    """Run a snippet, and return what it printed. Python keeps its variables in the dict `names`.

    `is_duplicate(a, b)` answers for the reviewers of pairs.
    """
    if file := re.match(r"# (\w+\.py)\n", snippet.code):
        Path(file[1]).write_text(snippet.code, "utf-8")
        return ""
    if snippet.language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(snippet.code, names)
        return printed.getvalue()
    printed = ""
    for line in snippet.code.replace("\\\n", " ").splitlines():
        if tasks := re.fullmatch(r"# Fill in the column `label` of (\S+)\.", line):
            _fill_in(tasks[1], is_duplicate)
        elif words := shlex.split(line, comments=True):
            stated = {int(status) for status in re.findall(r"# .*status (\d)", line)}
            printed += run_command(words, stated | {0} if "on an alarm" in line else stated)
    return printed


def run_command(words, statuses=(), **_):
    """Run a command in this process, which saves importing torch, and return what it printed."""
    if words[0] == "head":
        return subprocess.check_output(words, encoding="utf-8")
    if words[1] == "project" and len(words) == 4:  # Its default is the folder of the import.
        words = [*words, "."]
    if words[0] in ("python", sys.executable):
        words = [words[2].replace("spacy_selective.cli.run_spacy", "spacy"), *words[3:]]
    program = {"spacy": spacy_app, "spacy-selective": app, "spacy_selective": app}[words[0]]
    result = CliRunner().invoke(program, words[1:], catch_exceptions=False)
    assert result.exit_code in (statuses or {0}), result.output
    return result.output


def without_warnings(text):
    """Return printed or shown text from its first line that is not part of a warning or a note."""
    return re.sub(r"\A(?:\.\.\.\n|(?:Warning|Note): .*\n(?:  .*\n)*)*", "", text)


def as_shown(printed, old):
    """Return printed text without its progress, wrapped, and cut where the `old` block was."""
    lines = (line.rstrip() for line in printed.splitlines() if not line.endswith("..."))
    wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False)
    text = "\n".join(map(wrapper.fill, lines)).strip("\n") + "\n"
    if old.startswith(_CUT) and old != _CUT:
        text = _CUT + without_warnings(text)
    if old.endswith(_CUT):
        text = re.sub("^Next: .*", _CUT, text, flags=re.M | re.S)
    return text


def _fill_in(path, is_duplicate):
    """Answer a workbook of tasks with the sample's own labels, or correct the likely wrong ones."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.iter_rows()
    for cells in rows:
        row = {title.value: cell for title, cell in zip(header, cells, strict=True)}
        if "text_b" in row:
            is_match = is_duplicate(row["text_a"].value, row["text_b"].value)
            row["label"].value = "duplicate" if is_match else "not_duplicate"
        elif "suspicion" in row and float(row["suspicion"].value) > 0.5:
            row["label"].value = row["suggested"].value
        else:
            row["label"].value = row["team" if "team" in row else "input_label"].value
    book.save(path)
