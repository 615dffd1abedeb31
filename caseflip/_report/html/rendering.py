"""The templates. Each value that they print is escaped, and has its control characters spelled out."""

import base64
import functools
import hashlib
import re
from importlib import resources
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from caseflip._base.errors import counted
from caseflip._base.text import Quoted, code_spans, parts_of, visible
from caseflip._report.case.marks import lines_of
from caseflip._report.html.room import excerpt
from caseflip._report.notes import in_words


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


@functools.cache
def _styles(*names: str) -> Markup:
    rules = re.sub(r"(?s)/\*.*?\*/", "", "\n".join(map(_asset, names)))
    return Markup(" ".join(rules.replace("&", ".caseflip.caseflip").split()))


class _Script(NamedTuple):
    source: Markup
    # For the page's policy, which lets no other script run.
    digest: str


@functools.cache
def _script() -> _Script:
    source = "\n".join(
        ['"use strict";', *map(_asset, ("explore_case.js", "explore_search.js", "explore_grid.js", "explore.js"))]
    )
    return _Script(Markup(source), base64.b64encode(hashlib.sha256(source.encode()).digest()).decode())


def _breakable(text: str) -> Markup:
    """A long label should wrap between its words."""
    return Markup(str(escape(visible(text, keep="\n\t"))).replace("_", "_<wbr>"))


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
    environment.globals.update(styles=_styles, script=_script, lines_of=lines_of, counted=counted, excerpt=excerpt)
    environment.filters.update(commas="{:,}".format, in_words=in_words, one_line=visible, breakable=_breakable)
    environment.filters.update(parts=parts_of, code_spans=code_spans)
    environment.tests.update(quoted=lambda part: isinstance(part, Quoted))
    return environment
