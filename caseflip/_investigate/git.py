"""What an investigation asks of a repository. No command here writes to it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from caseflip._base.errors import EvalError, suggestion
from caseflip._base.git import GitFailed, git

SUBMODULE, LINK, EXECUTABLE = "160000", "120000", "100755"
_UNSHALLOW = (
    "This clone is shallow. Get its history with `git fetch --unshallow`; "
    "in GitHub Actions, give actions/checkout `fetch-depth: 0`."
)


class Stored(NamedTuple):
    mode: str
    id: str


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(os.fsdecode(git(folder, "rev-parse", "--show-toplevel")).rstrip("\r\n")).resolve())
        except GitFailed as error:
            raise EvalError(
                f"A git revision needs a git repository, and none can be read at {folder}. {error}"
            ) from None

    def commit(self, revision: str) -> str:
        """The commit that `revision` names. A branch that was only fetched counts, as it does for `git checkout`."""
        return self._text("rev-parse", "--verify", f"{self._known_as(revision)}^{{commit}}")

    def starting_point(self, revision: str) -> str:
        """Like `commit`, but a branch means its merge base with HEAD: what it gained since is not this change."""
        name, commit = self._known_as(revision), self.commit(revision)
        if not self._text("rev-parse", "--symbolic-full-name", name).startswith(("refs/heads/", "refs/remotes/")):
            return commit
        try:
            return self._text("merge-base", commit, "HEAD")
        except GitFailed:
            remedy = _UNSHALLOW if self._is_shallow() else f"To compare with its last commit, name that: {commit[:12]}."
            raise EvalError(f'The branch "{revision}" and HEAD have no commit in common. {remedy}') from None

    def name_of(self, path: Path) -> str | None:
        """From the root. None for a path outside the working tree."""
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None

    def read(self, commit: str, path: str) -> bytes:
        """A file as a checkout would write it, so also one that Git LFS keeps."""
        return self._run("cat-file", "--filters", f"{commit}:{path}")

    def stored(self, commit: str) -> dict[str, Stored]:
        """The files and the submodules of a commit."""
        rows = (entry.split("\t", 1) for entry in self._names("ls-tree", "-r", "-z", commit))
        return {path: Stored(*about.split()[::2]) for about, path in rows}

    def blob(self, id: str) -> bytes:
        return self._run("cat-file", "blob", id)

    def check_out(self, commit: str, names: Iterable[str], folder: Path, index: Path) -> None:
        """Write these files into `folder`, as a checkout would. `index` is a temporary file."""
        self._run("read-tree", commit, index=index)
        options = ("--force", "-z", "--stdin", f"--prefix={folder.as_posix()}/")
        self._run("checkout-index", *options, index=index, given=_list_of(names))

    def working_files(self) -> list[str]:
        """The files of the working tree that git does not ignore, committed or not."""
        files = [path for path in self._listed("--cached", "--others") if self.holds(path)]
        return files + [f"{path}/{name}" for path, inner in self._inner() for name in inner.working_files()]

    def holds(self, path: str) -> bool:
        """Whether the working tree has a file or a link there, and not only by way of a linked folder."""
        place = self.root / path
        return (place.is_symlink() or place.is_file()) and os.path.realpath(place.parent) == str(place.parent)

    def tracked(self) -> list[str]:
        inner = [f"{path}/{name}" for path, inner in self._inner() for name in inner.tracked()]
        return self._listed("--cached") + inner

    def left_out(self) -> set[str]:
        """What the index has and the working tree was never given: by a sparse checkout, or as a submodule."""
        sparse = {entry[2:] for entry in self._names("ls-files", "-t", "-z") if entry.startswith("S ")}
        absent = {path for path in self._submodules() if not self.nested(path)}
        return absent | {path for path in sparse if not self.holds(path)}

    def ignored(self) -> list[str]:
        """What no commit can hold: ignored files, empty folders, and clones that are no submodule.

        A folder that holds nothing else stands for all of its files.
        """
        empty = set(self._listed("--others", "--directory"))
        empty -= set(self._listed("--others", "--directory", "--no-empty-directory"))
        clones = filter(self.nested, self._listed("--others"))
        found = sorted({*self._listed("--others", "--ignored", "--directory"), *empty, *clones})
        return found + [f"{path}/{name}" for path, inner in self._inner() for name in inner.ignored()]

    def nested(self, path: str) -> "Repository | None":
        folder = self.root / path
        return Repository(folder) if os.path.exists(folder / ".git") and not folder.is_symlink() else None

    def tracks_modes(self) -> bool:
        return self._text("config", "--type=bool", "--default=true", "core.fileMode") == "true"

    def shares_history(self, other: "Repository", commit: str) -> bool:
        """Whether `other` is another checkout of this repository."""
        return any(map(other.has, [commit, *self._text("rev-list", "--max-parents=0", commit).split()]))

    def _submodules(self) -> list[str]:
        return [row.split("\t", 1)[1] for row in self._names("ls-files", "--stage", "-z") if row.startswith(SUBMODULE)]

    def _inner(self) -> list[tuple[str, "Repository"]]:
        return [(path, inner) for path in self._submodules() if (inner := self.nested(path))]

    def _listed(self, *which: str) -> list[str]:
        return sorted({name.rstrip("/") for name in self._names("ls-files", "-z", "--exclude-standard", *which)})

    def _known_as(self, revision: str) -> str:
        for name in (revision, f"origin/{revision}"):
            if revision and not name.startswith("-") and self.has(name):
                return name
        branches = self._text("for-each-ref", "--format=%(refname:short)").splitlines()
        remedy = _UNSHALLOW if self._is_shallow() else "Check its name, or get it with `git fetch`."
        raise EvalError(
            f'The repository {self.root} has no revision "{revision}".{suggestion(revision, branches)} {remedy}'
        )

    def has(self, name: str) -> bool:
        try:
            return bool(self._text("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"))
        except GitFailed:
            return False

    def _is_shallow(self) -> bool:
        return self._text("rev-parse", "--is-shallow-repository") == "true"

    def _names(self, *arguments: str) -> list[str]:
        return os.fsdecode(self._run(*arguments)).split("\0")[:-1]

    def _text(self, *arguments: str) -> str:
        return os.fsdecode(self._run(*arguments)).rstrip("\r\n")

    def _run(self, *arguments: str, index: Path | None = None, given: bytes = b"") -> bytes:
        return git(self.root, *arguments, index=index, given=given)


def renames(gone: Mapping[str, Path], added: Mapping[str, Path], scratch: Path) -> dict[str, str]:
    """For each added file that git takes for a renamed one, its old name. Each name comes with its content.

    They are stored in a new repository in `scratch`, so that a file counts before it is staged.
    """
    if not (gone and added):
        return {}
    git(scratch.parent, "init", "--quiet", "--bare", "--template=", scratch.name)
    store, trees = ("--git-dir", str(scratch)), []
    for side, files in (("old", gone), ("new", added)):
        index = scratch / f"{side}.index"
        ids = [git(scratch, *store, "hash-object", "-w", "--no-filters", *batch) for batch in _batches(files.values())]
        rows = (f"100644 {id}\t{name}" for id, name in zip(b"".join(ids).decode().split(), files, strict=True))
        git(scratch, *store, "update-index", "-z", "--index-info", index=index, given=_list_of(rows))
        trees.append(git(scratch, *store, "write-tree", index=index).decode().strip())
    found = git(scratch, *store, "diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", *trees)
    words = os.fsdecode(found).split("\0")[:-1]
    return dict(zip(words[2::3], words[1::3], strict=True))


def _batches(paths: Iterable[Path], size: int = 100) -> list[list[str]]:
    texts = list(map(str, paths))
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def _list_of(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
