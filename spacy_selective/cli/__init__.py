"""The command line: arguments in, tables and progress out."""

from .commands import app


def main() -> None:
    app(prog_name="spacy-selective")
