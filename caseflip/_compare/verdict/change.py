"""What an investigation of a git revision could not see of the change, or gave both versions alike."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from caseflip._base.errors import counted
from caseflip._base.text import Quoted, Sentence, one_line
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Pair
from caseflip._compare.verdict.findings import Finding, finding, named
from caseflip._compare.verdict.gate import Gate

_SHOWN = 3
_LACKS = re.compile(
    r"^(FileNotFound|ModuleNotFound|Import|PackageNotFound|NoCredentials|DefaultCredentials)Error\b|No such file"
    r"|No module named|unable to open database file|no such table|validation errors? for \w*Settings\b"
    r"|environment variable"
)


def is_assumed(comparison: ComparisonData, file: str) -> bool:
    """Whether `assume_same` names this file, or a folder that holds it. Paths are from the repository's root."""
    return any(PurePosixPath(file).is_relative_to(path) for path in _stored(comparison, "assume_same") or ())


def by_change(comparison: ComparisonData, gate: Gate) -> Iterator[Finding]:
    yield from _shared_index(comparison)
    yield from _shared_packages(comparison)
    yield from _read_from_outside(comparison)
    # Only in a case that fails on both sides can a fault of the old side hide a break.
    failing = [pair for pair in comparison.shared if not pair.new_rate and not pair.old_rate and not pair.lost]
    failing = [pair for pair in failing if pair.id not in gate.allow_broken]
    yield from _crashed_for_want(comparison, failing)
    yield from _shared_with_setup(comparison, failing)
    yield from _unprotected(comparison, gate.protect)


def disclosures(comparison: ComparisonData) -> Iterator[Sentence]:
    """What every verdict ends with, whatever its status."""
    edits = _stored(comparison, "set_edits") or {}
    for what in ("removed", "altered"):
        if ids := edits.get(what):
            count = counted(len(ids), "case")
            yield Sentence(f"Both versions ran on today's set, in which the change {what} {count}: ", named(*ids), ".")
    if "unreadable" in edits:
        yield Sentence("The change edits the set, whose old form cannot be read: ", Quoted(edits["unreadable"]))
    if fixtures := _stored(comparison, "fixtures"):
        yield Sentence("Both versions got today's ", named(*fixtures), ", which the setup or the user reads.")
    if files := comparison.untested:
        unseen = " What another program reads is not always seen." * bool(_stored(comparison, "started_programs"))
        count = counted(len(files), "changed file")
        yield Sentence(f"Not tested: no version was seen to read {count}: ", named(*files), f".{unseen}")
    if (ignored := _stored(comparison, "ignored")) and ignored["rebuilt"]:
        yield Sentence("Both versions read the same ", named(*ignored["read"]), ", which --prepare did not write.")
    if assumed := _stored(comparison, "assume_same"):
        yield Sentence("Assumed to make no difference: ", Quoted(", ".join(f'"{path}"' for path in assumed)), ".")


def lifted_labels(comparison: ComparisonData) -> dict[str, list[str]]:
    """For each case that the change removed from the set or altered, the tags and labels that no longer guard it."""
    edits = _stored(comparison, "set_edits") or {}
    return {**edits.get("removed", {}), **edits.get("altered", {})}


def _stored(comparison: ComparisonData, key: str) -> Any:
    return (comparison.investigation or {}).get(key)


def _vouch(files: Iterable[str]) -> Quoted:
    """The flag, ready to paste. Many files give way to their outermost folders."""
    paths = sorted(set(files))
    paths = paths if len(paths) <= _SHOWN else sorted({path.partition("/")[0] for path in paths})
    return Quoted(shlex.join(["--assume-same", *paths]))


def _shared_index(comparison: ComparisonData) -> Iterator[Finding]:
    if (ignored := _stored(comparison, "ignored")) and not ignored["rebuilt"]:
        remedy = "Build it for each version with --prepare COMMAND"
        if _stored(comparison, "prepare"):
            remedy = "The agent read nothing that --prepare wrote. Make the command build it afresh"
        yield finding(
            "undecided",
            *("Both versions got the same ", named(*ignored["read"]), ", which git ignores and the agent read. "),
            *("The change edits ", named(*ignored["sources"]), f", from which it may be built. {remedy}. "),
            *("If it is not built from that, add ", _vouch(ignored["sources"]), "."),
        )


def _shared_packages(comparison: ComparisonData) -> Iterator[Finding]:
    if packages := _stored(comparison, "packages"):
        files = sorted({file for package in packages for file in package["files"]})
        bumps = ", ".join(f"{one['name']} from {one['old'] or 'any'} to {one['new']}" for one in packages[:_SHOWN])
        bumps += f" and {len(packages) - _SHOWN:,} more" * (len(packages) > _SHOWN)
        remedy = "Run the old version in its own environment with --python PATH"
        if _stored(comparison, "python"):
            remedy = "The environment of --python has today's too. Install the old version's packages there"
        yield finding(
            "undecided",
            *("In ", named(*files), ", the change moves what the agent imports: ", Quoted(bumps)),
            *(f". Both versions ran on what is installed. {remedy}, or add ", _vouch(files), "."),
        )


def _read_from_outside(comparison: ComparisonData) -> Iterator[Finding]:
    if outside := _stored(comparison, "outside"):
        files, first = [one["file"] for one in outside], outside[0]
        yield finding(
            "undecided",
            *(f"The {first['side']} version reached ", named(*files), " outside its own copy, so both may have got "),
            *("the same. ", named(first["file"]), " was ", Quoted(first["how"])),
            *(". Reach it by a path from __file__ or from the working folder, or add ", _vouch(files), "."),
        )


def _crashed_for_want(comparison: ComparisonData, failing: list[Pair]) -> Iterator[Finding]:
    if (unset := _stored(comparison, "unset")) is None:
        return
    lacking: dict[str, list[str]] = {}
    for pair in failing:
        error = pair.old[0].error or "" if pair.old[0].status == "error" else ""
        if variable := next((name for name in re.findall(r"\w+", error) if name in unset and name.isupper()), None):
            lacking.setdefault(f"the variable {variable} is not set", []).append(pair.id)
        elif _LACKS.search(error):
            lacking.setdefault(one_line(error, 200), []).append(pair.id)
    if lacking:
        ids = sorted(id for ids in lacking.values() for id in ids)
        yield finding(
            "undecided",
            f"{counted(len(ids), 'case')} could not break, since the old version crashed for want of something: ",
            *(named(*ids), ". What is missing: ", Quoted("; ".join(list(lacking)[:_SHOWN]))),
            ". Supply it, build it with --prepare, or accept this with allow_broken.",
        )


def _shared_with_setup(comparison: ComparisonData, failing: list[Pair]) -> Iterator[Finding]:
    if failing and (shared := _stored(comparison, "shared_with_setup")):
        yield finding(
            "undecided",
            *("The change edits ", named(*(f"{file}:{name}" if name else file for file, name in shared))),
            ", which the setup or the user takes, and which may be part of the agent too. That could hide a break in ",
            *(f"{counted(len(failing), 'case')} that neither version passed: ", named(*(pair.id for pair in failing))),
            *(". If it does not, add ", _vouch(file for file, _ in shared), "."),
        )


def _unprotected(comparison: ComparisonData, protect: Collection[str]) -> Iterator[Finding]:
    edits = _stored(comparison, "set_edits")
    if not (protect and edits) or is_assumed(comparison, edits["file"]):
        return
    accept = ("To accept that, add ", _vouch([edits["file"]]), ".")
    if ids := [id for id, labels in lifted_labels(comparison).items() if set(labels).intersection(protect)]:
        count = counted(len(ids), "protected case")
        yield finding("undecided", f"The change removes, alters or untags {count}: ", named(*ids), ". ", *accept)
    if "unreadable" in edits:
        yield finding("undecided", "The change to the set may have taken cases out of protection. ", *accept)
