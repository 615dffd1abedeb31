"""An executed notebook as one HTML file that loads nothing and runs nothing."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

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
<style>
  body.jp-Notebook { padding: 16px 8px; }
  main { max-width: 1040px; margin: 0 auto; }
  main > header { padding: 0 5px; color: #595959; font: 13px var(--jp-content-font-family); }
  .jp-Cell-inputWrapper, .jp-Cell-outputWrapper, .jp-InputArea, .jp-OutputArea-child { display: block; }
  .jp-Cell :is(.jp-InputArea-editor, .jp-OutputArea-output) { display: block; width: auto; overflow-x: auto; }
  .jp-Cell .jp-InputArea-editor pre { white-space: pre; }
  .jp-Cell .jp-RenderedHTMLCommon { display: block; padding-right: 0; }
  .jp-Cell .jp-MarkdownOutput { max-width: 54em; padding-left: 0; font-size: 15px; word-break: keep-all; }
  .folded-code > summary { color: #595959; font: 12px var(--jp-content-font-family); cursor: pointer; }
  .jp-OutputArea-output img { max-width: 100%; height: auto; }
</style>
{%- endblock html_head_css -%}
{%- block body_header -%}
{{ super() }}<header>Run finished {{ resources.finished }}</header>
{%- endblock body_header -%}
{%- block input_group -%}
{%- if "hide-input" in cell.metadata.get("tags", []) -%}
<details class="folded-code"><summary>Code</summary>{{ super() }}</details>
{%- else -%}{{ super() }}{%- endif -%}
{%- endblock input_group -%}
"""


def render(notebook: Any, folder: Path) -> str:
    """`folder` is where the pictures in the notebook's Markdown are."""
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
    resources = {
        "metadata": {"name": _title(notebook), "path": str(folder)},
        "finished": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
    }
    return exporter.from_notebook_node(notebook, resources)[0]


def _title(notebook: Any) -> str:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# +(.+)", prose, re.MULTILINE)
    return heading[1] if heading else "Notebook"
