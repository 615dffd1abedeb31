"""The templates. Each value that they print is escaped, and has its control characters spelled out."""

import functools
import re
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from caseflip._base.errors import counted
from caseflip._base.text import visible
from caseflip._report.case.marks import lines_of


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


@functools.cache
def _styles(*names: str) -> Markup:
    rules = re.sub(r"(?s)/\*.*?\*/", "", "\n".join(map(asset, names)))
    return Markup(" ".join(rules.replace("&", ".caseflip.caseflip").split()))


def _printed(value: Any) -> Any:
    return visible(value, keep="\n\t") if isinstance(value, str) and not isinstance(value, Markup) else value


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_printed,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"styles": _styles, "lines_of": lines_of, "counted": counted}
    environment.filters["commas"] = "{:,}".format
    return environment
