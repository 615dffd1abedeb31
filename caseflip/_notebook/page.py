"""An executed notebook as one HTML file that loads nothing and runs nothing."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

_DATE = re.compile(r"(?<=<header>Measured <time>)[^<]*")

# JupyterLab's look without its scripts. The policy is a second line of defence against markup in an output.
_TEMPLATE = """
{%- extends "lab/index.html.j2" -%}
{%- block html_head_js -%}
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
{%- endblock html_head_js -%}
{%- block jupyter_widgets -%}{%- endblock jupyter_widgets -%}
{%- block html_head_js_mathjax -%}{%- endblock html_head_js_mathjax -%}
{%- block html_head_js_mermaidjs -%}{%- endblock html_head_js_mermaidjs -%}
{%- block html_head_css -%}
<meta name="color-scheme" content="light dark">
{{ resources.include_css("static/theme-dark.css")
   | replace("<style", '<style media="screen and (prefers-color-scheme: dark)"' | safe, 1) }}
<style>
  :root { --quiet: var(--jp-content-font-color2); }
  body.jp-Notebook { padding: 16px 8px; }
  main { max-width: 1040px; margin: 0 auto; }
  main > header { padding: 0 5px; color: var(--quiet); font: 13px var(--jp-content-font-family); }
  .jp-Cell-inputWrapper, .jp-Cell-outputWrapper, .jp-InputArea, .jp-OutputArea-child { display: block; }
  .jp-Cell :is(.jp-InputArea-editor, .jp-OutputArea-output) { display: block; width: auto; overflow-x: auto; }
  .jp-Cell .jp-InputArea-editor pre { white-space: pre; }
  .jp-Cell .jp-RenderedHTMLCommon { display: block; padding-right: 0; }
  .jp-Cell .jp-MarkdownOutput { max-width: 54em; padding-left: 0; font-size: 15px; word-break: keep-all; }
  .jp-Cell .jp-MarkdownOutput :not(pre) > code { white-space: normal; overflow-wrap: anywhere; }
  .folded-code > summary { color: var(--quiet); font: 12px var(--jp-content-font-family); cursor: pointer; }
  .jp-OutputArea-output img { max-width: 100%; height: auto; }
  .jp-OutputArea-output img.jp-needs-light-background { border-radius: 4px; background: white; }
</style>
{%- endblock html_head_css -%}
{%- block body_header -%}
{{ super() }}<header>Measured <time></time></header>
{%- endblock body_header -%}
{%- block input_group -%}
{%- if "hide-input" in cell.metadata.get("tags", []) -%}
<details class="folded-code"><summary>Code</summary>{{ super() }}</details>
{%- else -%}{{ super() }}{%- endif -%}
{%- endblock input_group -%}
{%- block data_png scoped -%}
{%- set alt = output | get_metadata("alt", "image/png") or cell.metadata.get("alt") -%}
{{ super() | replace("<img ", '<img alt="' ~ alt | escape_html ~ '" ', 1) if alt else super() }}
{%- endblock data_png -%}
"""


def render(notebook: Any, folder: Path) -> str:
    """The page without its date. `folder` is where the pictures in the notebook's Markdown are."""
    from nbconvert import HTMLExporter
    from nbconvert.preprocessors import CoalesceStreamsPreprocessor

    exporter = HTMLExporter(
        raw_template=_TEMPLATE,
        embed_images=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
        preprocessors=[CoalesceStreamsPreprocessor],
    )
    # Its warning about charts without alternative text would land under the user's last cell.
    exporter.log = exporter.log.getChild("caseflip")
    exporter.log.setLevel("ERROR")
    kept = [cell for cell in notebook.cells if "remove-cell" not in cell.metadata.get("tags", ())]
    notebook.cells = _with_folds_joined(kept)
    resources = {"metadata": {"name": _title(notebook), "path": str(folder)}}
    return exporter.from_notebook_node(notebook, resources)[0]


def _with_folds_joined(cells: list[Any]) -> list[Any]:
    """Folded cells with no output between them share one fold."""
    joined: list[Any] = []
    for cell in cells:
        if joined and _is_folded(cell) and _is_folded(joined[-1]) and not joined[-1].outputs:
            cell.source = f"{joined.pop().source}\n\n{cell.source}"
        joined.append(cell)
    return joined


def _is_folded(cell: Any) -> bool:
    return cell.cell_type == "code" and "hide-input" in cell.metadata.get("tags", ())


def dated(page: str, previous: str) -> str:
    """A page that differs from the previous one only in its date keeps that date, so git sees no change."""
    if _DATE.sub("", previous, count=1) == page:
        return previous
    return _DATE.sub(datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"), page, count=1)


def _title(notebook: Any) -> str:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# +(.+)", prose, re.MULTILINE)
    return heading[1] if heading else "Notebook"
