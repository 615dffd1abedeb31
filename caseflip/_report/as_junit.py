"""junit.xml: one test for each case. Those that count against the change are the failures."""

from collections import Counter
from xml.etree import ElementTree

from caseflip._base.text import as_text, visible
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import Pair
from caseflip._compare.picks import shown_results, why_retired
from caseflip._compare.sentences import cause_sentence, pass_counts, why_it_failed
from caseflip._compare.verdict import Verdict

_UNJUDGED = {
    "unmeasured": "could not be measured",
    "changed": "changed between the runs",
    "missing": "missing from the new run",
}


def junit_xml(comparison: Comparison, verdict: Verdict) -> str:
    name = visible(comparison.new._header.set.name or "caseflip")
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in [("verdict", verdict.status), *(("reason", reason) for reason in verdict.reasons)]:
        ElementTree.SubElement(properties, "property", name=key, value=visible(value))
    causes = {id: cause_sentence(cause) for cause in comparison.causes for id in cause.ids}
    kinds: Counter[str] = Counter()
    for pair in comparison._pairs:
        test = ElementTree.SubElement(suite, "testcase", classname=name, name=visible(pair.id))
        kind, message = _finding(comparison, pair, pair.id in verdict._blamed)
        kinds[kind] += 1
        if kind:
            message += f": {causes[pair.id]}" if pair.id in causes else ""
            finding = ElementTree.SubElement(test, kind, message=visible(message))
            finding.text = None if kind == "skipped" else visible(_details(pair), keep="\n\t")
    suite.set("tests", str(len(comparison._pairs)))
    for attribute, kind in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(kinds[kind]))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _finding(comparison: Comparison, pair: Pair, blamed: bool) -> tuple[str, str]:
    """The element that goes in the test, if any, and its message."""
    outcome = pair.outcome.replace("_", " ")
    if pair.outcome == "flaky":
        outcome += f", passed {pass_counts(pair)}"
    if blamed:
        return "failure", outcome
    if pair.outcome in _UNJUDGED:
        return "error", _UNJUDGED[pair.outcome]
    if pair.outcome == "retired":
        return "skipped", f"retired: {why_retired(comparison, pair.id)}".removesuffix(": ")
    if pair.outcome == "newly_broken":
        return "skipped", "newly broken, and not judged by name"
    if pair.outcome == "added" and pair.new_rate < 1:
        return "skipped", "added, and failing"
    return ("skipped" if pair.outcome in ("still_failing", "flaky") else ""), outcome


def _details(pair: Pair) -> str:
    case = pair.case
    lines = [f"input: {as_text(case.input)}", f"expected: {as_text(case.expected)}"] if case else []
    for side, result in zip(("old", "new"), shown_results(pair), strict=True):
        if result:
            lines.append(f"{side}: {as_text(result.answer) if result.status == 'ok' else f'({result.status})'}")
            lines += [f"  {why}"] if (why := why_it_failed(result)) else []
    return "\n".join(lines)
