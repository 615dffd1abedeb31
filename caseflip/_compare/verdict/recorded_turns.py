"""What recorded turns leave untested: the turns that were not reproduced, and the tools that did not run."""

from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.text import Quoted, Sentence
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.verdict.change import is_assumed
from caseflip._compare.verdict.findings import Finding, finding, named
from caseflip._model.run_data import RunData

# The share of the turns that some version must reproduce.
_ENOUGH = 0.5


def by_recorded_turns(comparison: ComparisonData) -> Iterator[Finding]:
    turns = comparison.turns.values()
    if (seen := sum(turn.old_reproduces or turn.new_reproduces for turn in turns)) < _ENOUGH * len(turns):
        yield finding(
            "undecided",
            f"Only {seen:,} of {counted(len(turns), 'turn')} went as recorded in either version, which is too few to "
            "judge by. `caseflip show` says where a turn differs. If the agent has changed since, import newer "
            "traffic, or `caseflip accept` a run of the old version.",
        )
    if edited := _edited_tools(comparison):
        files = " ".join(sorted(set().union(*edited.values())))
        is_revision = "against" in (comparison.investigation or {})
        yield finding(
            "undecided",
            f"The change edits the code of {counted(len(edited), 'tool')} that did not run: ",
            named(*edited),
            ". Run it for real with ",
            Quoted(f"--live-tools {' '.join(edited)}"),
            *((", or vouch for it with ", Quoted(f"--assume-same {files}")) if is_revision else ()),
            "." if is_revision else ", or make a new baseline.",
        )


def untested(comparison: ComparisonData) -> Iterator[Sentence]:
    """For every verdict, whatever its status."""
    if missed := [id for id, turn in comparison.turns.items() if not (turn.old_reproduces or turn.new_reproduces)]:
        count = f"{len(missed):,} of {counted(len(comparison.turns), 'turn')}"
        yield Sentence(f"No evidence from {count}, which neither version reproduced: ", named(*missed), ".")
    if tools := _answered(comparison.new):
        yield Sentence("Answered from the record, so their bodies were not tested: ", named(*sorted(tools)), ".")


def _edited_tools(comparison: ComparisonData) -> dict[str, set[str]]:
    """Each with the files of its edited functions, but for those that the user vouches for."""
    old, new = _answered(comparison.old), _answered(comparison.new)
    edited = {}
    for name in sorted(old.keys() & new.keys()):
        files = {_from_root(comparison, file) for digest, file in new[name].items() if digest not in old[name]}
        if files := {file for file in files if not is_assumed(comparison, file)}:
            edited[name] = files
    return edited


def _from_root(comparison: ComparisonData, file: str) -> str:
    """A result gives a file from its working folder, which may lie below the repository's root."""
    changed = (comparison.investigation or {}).get("changed", ())
    return min((path for path in changed if f"/{path}".endswith(f"/{file}")), key=len, default=file)


def _answered(run: RunData) -> dict[str, dict[str, str]]:
    return {name: code for result in (*run.results, *run.reruns) for name, code in result.answered_tools.items()}
