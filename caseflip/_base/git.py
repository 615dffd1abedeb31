"""The one way to run git."""

import os
import subprocess
from pathlib import Path

from caseflip._base.errors import EvalError

# A git hook sets these, and they would point every command at the hook's own repository and index.
_SET_BY_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
# Each of these would make a checkout write into .git, run a program or leave files out.
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
)


class GitFailed(EvalError):
    """`said` is git's own message, which is empty where it was asked to be quiet."""

    said = ""


def git(folder: Path, *arguments: str, index: Path | None = None, given: bytes = b"") -> bytes:
    """What git prints for `arguments` in `folder`. With `index`, it uses that file in place of the repository's.

    `given` is its standard input.
    """
    environment = {name: value for name, value in os.environ.items() if name not in _SET_BY_HOOKS}
    environment |= {"GIT_OPTIONAL_LOCKS": "0"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = ["git", "-C", str(folder), *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(command, env=environment, input=given, capture_output=True)
    except OSError as error:
        raise EvalError(f"The program git cannot run: {error.strerror}. Install it, and put it on PATH.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        failure = GitFailed(f"git {arguments[0]} says: {said}")
        failure.said = said
        raise failure
    return done.stdout
