"""What a reader should do next, in the words of the place where they are: a shell, Python or a notebook."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from caseflip._base.wrapping import inner
from caseflip._report.commands import accept_command, investigate_command
from caseflip._report.overview import Overview


class NextStep(NamedTuple):
    purpose: str
    command: str


def next_steps(overview: Overview, *, in_python: bool = False) -> Iterator[NextStep]:
    """Runs that the command line did not make get Python's words, wherever they are shown."""
    comparison, header = overview.comparison, overview.comparison.new.header
    typed = None if in_python else header.command
    blamed = inner(overview.verdict).blamed
    if typed and typed["out"] and comparison.culprits:
        patch = PurePath(typed["out"], "undo.patch").as_posix()
        yield NextStep("To undo the edit", shlex.join(["git", "apply", patch]))
    # Two graphs of different names are no two revisions of one.
    is_one_graph = typed and (comparison.old.header.command or typed)["graph"] == typed["graph"]
    if is_one_graph and header.commit and comparison.investigation is None and overview.verdict.status == "fail":
        against = comparison.old.header.commit
        command = investigate_command(header, against if against and against != header.commit else "HEAD")
        yield NextStep("To rerun the cases and find the edit", command)
    if blamed & comparison.turns.keys():
        if not typed:
            yield NextStep("If the change is meant", 'caseflip.accept(comparison.new, evalset, reason="...")')
        else:
            first = "" if typed["out"] else ", keep the runs with --out DIR, and then"
            yield NextStep(f"If the change is meant{first}", accept_command(header, "DIR"))


def opening_step(overview: Overview, runs: Sequence[str] | None, opens: str = "comparison.case") -> Iterator[NextStep]:
    """For a report with no links. `runs` are the two files, as a shell would name them: none if they were not kept."""
    if (id := overview.first_case) is None:
        return
    if runs is None:
        yield NextStep("To see a case step by step", f"{opens}({id!r})")
    elif runs:
        case = [f"--case={id}"] if id.startswith("-") else ["--case", id]
        yield NextStep("To see a case step by step", shlex.join(["caseflip", "show", *runs, *case]))
    else:
        yield NextStep("To see each case step by step, run this again with", "--out DIR")


def in_a_notebook(command: str, has_parameter_cell: bool) -> str:
    """A notebook's own step, in place of a shell command that some advice names."""
    steps = {
        "caseflip investigate": "CONFIRM = True" if has_parameter_cell else "caseflip.investigate",
        "caseflip show": "diff.case" if has_parameter_cell else "comparison.case",
        "caseflip accept": "caseflip.accept",
    }
    return steps.get(command, command)
