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
    source, directory = _source(), options.directory
    copied = 0
    for file in (file for name in _FOLDERS for file in _files(source / name)):
        target = directory / file.relative_to(source)
        if os.path.lexists(target):
            say(f"kept your {target}")
        else:
            with replacing(target) as copy:
                copy.write(_not_yet_run(file) if file.suffix == ".ipynb" else file.read_bytes())
            copied += 1
    print(visible(f"Copied {counted(copied, 'file')} into {directory}. Next:"))
    if importlib.util.find_spec("jupyterlab") is None:
        print("  pip install jupyter")
    print(visible(f"  cd {shlex.quote(str(directory))}"))
    print("  jupyter lab notebooks/01_same_score.ipynb --notebook-dir=.")
    print("That notebook shows the idea. For a graph of your own, open notebooks/02_your_graph.ipynb.")
    return 0


def _source() -> Path:
    """A wheel holds the two folders inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent.parent
    return package / "_starter" if (package / "_starter").is_dir() else package.parent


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
