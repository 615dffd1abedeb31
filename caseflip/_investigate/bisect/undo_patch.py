"""The edits at fault, as a patch that takes them back."""

import tempfile
from collections.abc import Sequence, Set
from pathlib import Path

from caseflip._base.git import GitFailed, git
from caseflip._investigate.edits import ChangedFile, Edit, holds_secrets
from caseflip._investigate.versions.tree import Text, Tree, entry_of

UNDO_PATCH = "undo.patch"

# The user's own settings must not change the form. The two folders' names serve as git's usual prefixes.
_DIFF = (
    *("-c", "core.autocrlf=false", "-c", "core.fileMode=true", "diff", "--no-index", "--binary", "--no-prefix"),
    *("--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--unified=3", "--output=patch", "a", "b"),
)
_LEFT_OUT = b"An edit to a file of secrets is left out. Undo that one yourself.\n\n"


def undo_patch(files: Sequence[ChangedFile], undone: Set[Edit]) -> bytes:
    """For `git apply`, in the repository's root. Empty where there is nothing to undo that may be shown."""
    touched = [file for file in files if not file.edits.isdisjoint(undone)]
    shown = [file for file in touched if not (holds_secrets(file.name) or holds_secrets(file.old_name))]
    if not shown:
        return b""
    with tempfile.TemporaryDirectory(prefix="caseflip-") as scratch:
        for folder, edits in (("a", frozenset[Edit]()), ("b", undone)):
            tree = Tree(Path(scratch, folder))
            tree.show({})
            for file in shown:
                if (content := file.without(edits)) is not None:
                    is_executable = file.is_executable_without(edits)
                    entry = Text(content, is_executable) if isinstance(content, bytes) else entry_of(content)
                    tree.put(file.name_without(edits), entry)
        try:
            git(Path(scratch), *_DIFF)
        except GitFailed as failure:
            # It also exits with 1 to say that the folders differ.
            if not Path(scratch, "patch").stat().st_size:
                raise failure
        return _LEFT_OUT * (len(shown) < len(touched)) + Path(scratch, "patch").read_bytes()
