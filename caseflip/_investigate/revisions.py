"""Reading a stored run from a file, or from `REVISION:PATH`."""

import os
import tempfile
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.git import GitFailed
from caseflip._investigate.git import Repository
from caseflip._model.run import Run


def load_run(reference: str) -> Run:
    """PATH is taken from the repository's root, or else from the working folder."""
    revision, _, path = reference.partition(":")
    if not (revision and path) or os.path.isabs(reference) or os.path.splitdrive(reference)[0]:
        return Run.load(reference)
    try:
        stored = _read(revision, path)
    except EvalError:
        # Git comes first: otherwise a pull request could pass by adding a file with the colon in its name.
        if os.path.exists(reference):
            return Run.load(reference)
        raise
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, Path(path).name)
        copy.write_bytes(stored)
        try:
            return Run.load(copy)
        except EvalError as error:
            raise EvalError(str(error).replace(str(copy), reference)) from None


def _read(revision: str, path: str) -> bytes:
    repository = Repository.around(Path.cwd())
    commit = repository.commit(revision)
    # As in git itself, a path is from the root unless it starts with a dot.
    from_here = Path(os.path.relpath(Path.cwd().resolve() / path, repository.root)).as_posix()
    for candidate in [from_here] if path.startswith(("./", "../")) else [path, from_here]:
        try:
            return repository.read(commit, candidate)
        except GitFailed as error:
            failure = error
    raise EvalError(f'Cannot read {path} in the revision "{revision}". Commit the run there first. {failure}')
