"""eval_report.html: the notebook's display, with more room, as one offline file."""

from markupsafe import Markup

from caseflip._base.text import visible
from caseflip._compare.comparison import Comparison
from caseflip._compare.verdict import Verdict
from caseflip._report.html import PAGE, comparison_html

# The policy is a second line of defence against markup in a user's text.
_PAGE = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>main {{ max-width: 1040px; margin: 20px auto 48px; padding: 0 6px; }}</style>
</head>
<body><main>{display}</main></body>
</html>
""")


def report_page(comparison: Comparison, verdict: Verdict) -> str:
    title = visible(f"{verdict.status.upper()}: {' → '.join(comparison._names)}")
    return str(_PAGE.format(title=title, display=Markup(comparison_html(comparison, verdict, PAGE))))
