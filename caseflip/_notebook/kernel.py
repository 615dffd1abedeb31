"""The Jupyter kernel that this code runs in."""

import os
import sys
from pathlib import Path
from typing import Any


def kernel_shell() -> Any:
    """IPython's shell, or None outside a kernel."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return shell if hasattr(shell, "kernel") else None


def launch_folder() -> Path:
    """The folder in which `jupyter` was started. A relative path typed on that command line starts here."""
    import psutil

    # The kernel itself starts in the notebook's folder, and $PWD is stale unless a shell started Jupyter.
    try:
        return Path(psutil.Process(os.getppid()).cwd())
    except psutil.Error:
        return Path.cwd()
