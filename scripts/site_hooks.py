"""What MkDocs and mkdocstrings need to know of this project. `mkdocs.yml` names this file."""

import inspect
import logging
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File
from typer.main import get_command
from typer.testing import CliRunner

import spacy_selective
from spacy_selective.cli.arguments import app

ROOT = Path(__file__).parent.parent
OUTSIDE_DOCS = (
    *("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "assets/README.md", "project.yml"),
    "spacy_selective/configs/default.cfg",
)
log = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    """Lay the site out like the repository, so that the same links work in both."""
    manual = [file for file in files if file.src_dir == config.docs_dir]
    for file in manual:
        files.remove(file)
    for path in (*OUTSIDE_DOCS, *(f"docs/{file.src_uri}" for file in manual)):
        files.append(File(path, str(ROOT), config.site_dir, config.use_directory_urls))
    files.append(File.generated(config, "functions.md", content=_functions()))
    files.append(File.generated(config, "commands.md", content=_commands()))
    return files


def _functions():
    names = sorted(spacy_selective.__all__, key=str.swapcase)  # Functions come before classes.
    entries = "\n\n".join(f"::: spacy_selective.{name}" for name in names)
    return f"# Functions and classes\n\nImport all of these from `spacy_selective`.\n\n{entries}\n"


def _commands():
    def section(name):
        shown = CliRunner().invoke(app, [name, "--help"], prog_name="spacy-selective").stdout
        return f"## {name}\n\n```text\n{shown}```\n"

    return "\n".join(["# Commands and their options\n", *map(section, get_command(app).commands)])


def on_page_markdown(markdown, **_):
    r"""GitHub needs `\|` for a bar in a table's code, where MkDocs would show the backslash."""
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace("\\|", "|"), markdown)


def on_post_page(html, page, **_):
    """Fail the strict build if a page would load anything from another host."""
    loaded = r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]*)'
    for address in re.findall(loaded, html):
        log.warning("%s loads %s from another host.", page.file.src_uri, address)


def _default(keyword):
    if keyword.default is keyword.empty:
        return " Required."
    return "" if keyword.default is None else f" Default: `{keyword.default!r}`."


class Keywords(griffe.Extension):
    """Show the keywords that `with_keywords` makes at run time of a function's `options`."""

    def on_function_instance(self, *, func, **_):
        if not any(str(decorator.value) == "with_keywords" for decorator in func.decorators):
            return
        function = getattr(spacy_selective, func.name)
        sentences = dict(re.findall(r"^    (\w+): (.*)", function.__doc__, re.M))
        keywords = [
            griffe.DocstringParameter(name, description=sentences[name] + _default(entry))
            for name, entry in inspect.signature(function).parameters.items()
            if name not in func.parameters
        ]
        func.parameters["options"].kind = griffe.ParameterKind.var_keyword
        func.docstring.parsed.append(griffe.DocstringSectionParameters(keywords, title="Options"))
