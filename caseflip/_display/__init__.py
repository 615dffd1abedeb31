"""A run and a comparison as HTML."""

import html

from caseflip._compare import Comparison
from caseflip._run import Run
from caseflip._summary import summary
from caseflip._verdict import Verdict


def run_html(run: Run) -> str:
    return _plain(repr(run))


def comparison_html(comparison: Comparison, verdict: Verdict) -> str:
    return _plain(summary(comparison, verdict))


def _plain(text: str) -> str:
    return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(text)}</pre>'
