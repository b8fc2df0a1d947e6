"""The templates of the HTML pages. Whatever is put into them is escaped."""

from functools import cache
from pathlib import Path

import jinja2

from ..core.errors import clipped
from ..core.formatting import decimal, gain_for_people, percent, upper_first
from . import sentences


def write_page(path: Path, **values: object) -> None:
    """Fill the template that has the name of `path` with `values`, and write it there."""
    page = _environment().get_template(f"{path.name}.jinja").render(values)
    path.write_text(page, "utf-8", errors="replace")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, decimal=decimal, clipped=clipped)
    environment.filters.update(
        upper_first=upper_first, gain=lambda found: gain_for_people(vars(found))
    )
    environment.globals["sentences"] = sentences
    return environment
