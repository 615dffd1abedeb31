"""`caseflip init DIR`: a folder to start from."""

import argparse
import importlib.util
import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from caseflip._base.errors import counted
from caseflip._base.files import replacing, utf8
from caseflip._base.ownership import PACKAGE
from caseflip._base.text import visible
from caseflip._cli import say

_FOLDERS = ("notebooks", "examples")
# What using the notebooks and the examples leaves behind.
_LEFTOVERS = (".*", "__pycache__", "runs", "*.partial", "*.nbconvert.ipynb", "notebooks/*.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        metavar="DIR",
        type=Path,
        help="made if need be; files already there are kept as they are",
    )


def main(options: argparse.Namespace) -> int:
    directory, copied = options.directory, 0
    for file, name in _starter_files():
        target = directory / name
        if os.path.lexists(target):
            say(f"kept your {target}")
        else:
            with replacing(target) as copy:
                copy.write(_not_yet_run(file) if file.suffix == ".ipynb" else file.read_bytes())
            copied += 1
    print(visible(f"Copied {counted(copied, 'file')} into {directory}."))
    print(visible(f"The tutorial's agent is in {directory / 'examples' / 'refund_desk'}. To open the notebooks:"))
    if importlib.util.find_spec("jupyterlab") is None:
        print("  pip install jupyter")
    print(visible(f"  cd {shlex.quote(str(directory))}"))
    print("  jupyter lab notebooks/01_same_score.ipynb --notebook-dir=.")
    print("That notebook shows the idea. For a graph of your own, open notebooks/02_your_graph.ipynb.")
    return 0


def _starter_files() -> Iterator[tuple[Path, Path]]:
    """Each file, and its name in the new folder."""
    # A wheel holds the two folders inside the package; a checkout holds them beside it.
    source = PACKAGE / "_starter" if (PACKAGE / "_starter").is_dir() else PACKAGE.parent
    for folder in _FOLDERS:
        yield from ((file, file.relative_to(source)) for file in _files(source / folder))
    # Notebook 01 invites the reader to edit its rules, which must not mean editing an installed file.
    yield PACKAGE.parent / "evalkit.py", Path("evalkit.py")


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.glob("*")):
        if not any(path.match(pattern) for pattern in _LEFTOVERS):
            yield from _files(path) if path.is_dir() else [path]


def _not_yet_run(file: Path) -> bytes:
    notebook = json.loads(file.read_bytes())
    notebook["metadata"].pop("widgets", None)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
            cell["metadata"].pop("execution", None)
    return utf8(json.dumps(notebook, ensure_ascii=False, indent=1) + "\n")
