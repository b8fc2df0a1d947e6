"""The templates of the HTML pages. Whatever is put into them is escaped."""

import jinja2

from ..core.errors import clipped
from ..core.formatting import decimal, gain_text, percent, upper_first
from . import sentences


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, decimal=decimal, gain=gain_text, clipped=clipped)
    environment.filters["upper_first"] = upper_first
    environment.globals["sentences"] = sentences
    return environment.get_template(name)
