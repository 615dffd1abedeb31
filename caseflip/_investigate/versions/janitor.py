"""A process that outlasts an investigation, however that ends, to stop what it started and to remove its copies."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from caseflip._investigate.versions.tree import remove

# For a setup's teardown. A node that is stuck would never end by itself.
_SECONDS_TO_CLOSE = 4


def serve(scratch: str) -> None:
    """Reads the id of a process from each line of its input. An empty line, or the input's end, is the end."""
    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & vars(signal).keys():
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    leaders = []
    while line := sys.stdin.readline().strip():
        with suppress(psutil.Error):
            leaders.append(psutil.Process(int(line)))
    _stop(leaders)
    remove(Path(scratch))


def _stop(leaders: list[psutil.Process]) -> None:
    living = _living(leaders, set(leaders))
    for process in living:
        with suppress(psutil.Error):
            process.terminate()
    give_up = time.monotonic() + _SECONDS_TO_CLOSE
    while living and time.monotonic() < give_up + _SECONDS_TO_CLOSE:
        time.sleep(0.01)
        living = _living(leaders, living)
        for process in living if time.monotonic() > give_up else ():
            with suppress(psutil.Error):
                process.kill()


def _living(leaders: list[psutil.Process], known: set[psutil.Process]) -> set[psutil.Process]:
    """The `known`, their descendants, and what a leader that has ended left in its session."""
    found = {process for process in known if _is_alive(process)}
    for process in found.intersection(leaders):
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    # An id that another process has since been given is not ours.
    sessions = {leader.pid for leader in leaders if leader.is_running() or not psutil.pid_exists(leader.pid)}
    for id in psutil.pids() if hasattr(os, "getsid") else ():
        with suppress(OSError, psutil.Error):
            if os.getsid(id) in sessions:
                found.add(psutil.Process(id))
    return set(filter(_is_alive, found))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
