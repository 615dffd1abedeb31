"""The commands that a report offers as the next step, whole where the run stored what was typed."""

import shlex

from caseflip._model.header import Command, Header

_UNKNOWN: Command = {"graph": "FILE.py:NAME", "set": "SET", "out": "RUN", "flags": []}


def investigate_command(header: Header, against: str, *more: str) -> str:
    typed = header.command or _UNKNOWN
    words = [typed["graph"], typed["set"], *typed["flags"], "--against", against, *more]
    return shlex.join(["caseflip", "investigate", *words])


def accept_command(header: Header, out: str) -> str:
    """`out` serves where the run was not stored."""
    typed = header.command or _UNKNOWN
    return shlex.join(["caseflip", "accept", typed["out"] or out, typed["set"], "--reason", "TEXT"])
