"""`python -m spacy` for project.yml, whose quotes would be taken as part of a path on Windows."""

from spacy.cli import setup_cli

from . import unquote_arguments

if __name__ == "__main__":
    unquote_arguments()
    setup_cli()
