"""What an investigation asks of a repository. No command here writes to it."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from caseflip._base.errors import EvalError, suggestion
from caseflip._base.git import GitFailed, git

_SUBMODULE = "160000"
_UNSHALLOW = (
    "This clone is shallow. Get its history with `git fetch --unshallow`; "
    "in GitHub Actions, give actions/checkout `fetch-depth: 0`."
)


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

    def read(self, commit: str, path: str) -> bytes:
        """A file as a checkout would write it, so also one that Git LFS keeps."""
        return self._run("cat-file", "--filters", f"{commit}:{path}")

    def copy_out(self, commit: str, folder: Path) -> list[str]:
        """Write the files of `commit` and of its submodules into `folder`, and list them."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            index = Path(scratch, "index")
            self._run("read-tree", commit, index=index)
            self._run("checkout-index", "--all", f"--prefix={folder.as_posix()}/", index=index)
        files = []
        for entry in self._names("ls-tree", "-r", "-z", commit):
            about, path = entry.split("\t", 1)
            mode, _, pinned = about.split()
            if mode != _SUBMODULE:
                files.append(path)
            elif inner := self._nested(path):
                files += [f"{path}/{name}" for name in inner.copy_out(inner.commit(pinned), folder / path)]
        return files

    def working_files(self) -> list[str]:
        """The files of the working tree that git does not ignore, committed or not."""
        files = []
        for path in self._listed("--cached", "--others"):
            if inner := self._nested(path):
                files += [f"{path}/{name}" for name in inner.working_files()]
            elif (self.root / path).is_symlink() or (self.root / path).is_file():
                files.append(path)
        return files

    def tracked(self) -> list[str]:
        return self._listed("--cached")

    def ignored(self) -> list[str]:
        """The ignored files. A folder that holds nothing else stands for all of its files."""
        found = self._listed("--others", "--ignored", "--directory")
        for entry in self._names("ls-files", "--stage", "-z"):
            if entry.startswith(_SUBMODULE) and (inner := self._nested(path := entry.split("\t", 1)[1])):
                found += [f"{path}/{name}" for name in inner.ignored()]
        return found

    def _listed(self, *which: str) -> list[str]:
        return sorted({name.rstrip("/") for name in self._names("ls-files", "-z", "--exclude-standard", *which)})

    def _nested(self, path: str) -> "Repository | None":
        folder = self.root / path
        return Repository(folder) if os.path.exists(folder / ".git") and not folder.is_symlink() else None

    def _known_as(self, revision: str) -> str:
        for name in (revision, f"origin/{revision}"):
            if revision and not name.startswith("-") and self._exists(name):
                return name
        branches = self._text("for-each-ref", "--format=%(refname:short)").splitlines()
        remedy = _UNSHALLOW if self._is_shallow() else "Check its name, or get it with `git fetch`."
        raise EvalError(
            f'The repository {self.root} has no revision "{revision}".{suggestion(revision, branches)} {remedy}'
        )

    def _exists(self, name: str) -> bool:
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

    def _run(self, *arguments: str, index: Path | None = None) -> bytes:
        return git(self.root, *arguments, index=index)
