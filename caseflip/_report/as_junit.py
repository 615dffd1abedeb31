"""junit.xml: one test for each case. Those that count against the change are the failures."""

from collections import Counter
from statistics import fmean
from xml.etree import ElementTree

from caseflip._base.text import as_text, visible
from caseflip._base.wrapping import inner
from caseflip._compare.pairs import Pair
from caseflip._report.notes import outcome_words, passes
from caseflip._report.overview import Overview
from caseflip._summary.picks import shown_results, why_retired
from caseflip._summary.routes import route_of, route_text
from caseflip._summary.sentences import (
    accuracy_sentence,
    answer_or_ending,
    cause_sentence,
    endings_in_words,
    why_it_failed,
)

_UNJUDGED = {
    "unmeasured": "could not be measured",
    "changed": "changed between the runs",
    "missing": "missing from the new run",
}
_LONGEST_LINE = 2_000


def junit_xml(overview: Overview) -> str:
    comparison, verdict = overview.comparison, overview.verdict
    name = visible(comparison.new.header.set.name or "caseflip")
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    properties = ElementTree.SubElement(suite, "properties")
    notes = [
        accuracy_sentence(comparison),
        *overview.sentences,
        *overview.method,
        *(overview.costs.sentences() if comparison.shared else ()),
    ]
    told: dict[str, list[str]] = {"verdict": [verdict.status], "reason": verdict.reasons, "note": notes}
    for key, values in told.items():
        for value in values:
            ElementTree.SubElement(properties, "property", name=key, value=visible(value))
    times = [fmean(result.seconds for result in pair.new) if pair.new else 0.0 for pair in comparison.pairs]
    kinds: Counter[str] = Counter()
    for pair, time in zip(comparison.pairs, times, strict=True):
        test = ElementTree.SubElement(suite, "testcase", classname=name, name=visible(pair.id), time=f"{time:.6f}")
        kinds[_add_finding(test, overview, pair)] += 1
    suite.set("tests", str(len(comparison.pairs)))
    for attribute, kind in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(kinds[kind]))
    suite.set("time", f"{sum(times):.6f}")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _add_finding(test: ElementTree.Element, overview: Overview, pair: Pair) -> str:
    kind, message = _finding(overview, pair)
    if kind:
        cause = overview.notes.causes.get(pair.id)
        finding = ElementTree.SubElement(
            test, kind, message=visible(message + (f": {cause_sentence(cause)}" if cause else ""))
        )
        if kind != "skipped":
            # GitLab shows only the text, and not the message.
            lines = [message, *overview.notes.of(pair), *_details(pair)]
            finding.text = visible("\n".join(map(_cut, lines)), keep="\n\t")
    return kind


def _finding(overview: Overview, pair: Pair) -> tuple[str, str]:
    """The element that goes in the test, if any, and its message."""
    outcome = f"worsened: {pair.how}" if pair.how else outcome_words(overview.comparison, pair.outcome).lower()
    if pair.outcome == "flaky" and (counts := passes(pair)):
        outcome += f", {counts}"
    if pair.id in inner(overview.verdict).blamed:
        return "failure", outcome
    if pair.outcome in _UNJUDGED:
        return "error", _UNJUDGED[pair.outcome]
    if pair.outcome == "retired":
        return "skipped", f"retired: {why_retired(overview.comparison, pair.id)}".removesuffix(": ")
    if pair.outcome == "newly_broken" or pair.how:
        return "skipped", f"{outcome}, and not judged by name"
    if pair.outcome == "added" and pair.new_rate < 1:
        return "skipped", "added, and failing"
    return ("skipped" if pair.outcome in ("still_failing", "flaky") else ""), outcome


def _details(pair: Pair) -> list[str]:
    case = pair.case
    lines = [f"input: {as_text(case.input)}", f"expected: {as_text(case.expected)}"] if case else []
    for side, results, shown in zip(("old", "new"), (pair.old, pair.new), shown_results(pair), strict=True):
        if shown:
            whys = dict.fromkeys([why_it_failed(shown), endings_in_words(results) if len(results) > 1 else ""])
            lines += [f"{side}: {as_text(answer_or_ending(shown))}", *(f"  {why}" for why in whys if why)]
            lines.append(f"  path: {route_text(route_of(shown))}")
    return lines


def _cut(line: str) -> str:
    beyond = len(line) - _LONGEST_LINE
    return f"{line[:_LONGEST_LINE]}… [{beyond:,} more characters]" if beyond > 0 else line
