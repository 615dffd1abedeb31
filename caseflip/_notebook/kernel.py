"""The Jupyter kernel that this code runs in."""

import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from caseflip._base.ownership import own_modules


def kernel_shell() -> Any:
    """IPython's shell, or None outside a kernel."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return shell if hasattr(shell, "kernel") else None


def was_just_reset() -> bool:
    """Whether the running cell has `%reset`, and has since defined nothing but imports of libraries."""
    shell, own = kernel_shell(), own_modules()
    held = [value for name, value in shell.user_ns.items() if name[0] != "_" and name not in shell.user_ns_hidden]
    resets = re.search(r"^%reset\b", shell.kernel.get_parent("shell")["content"]["code"], re.MULTILINE)
    return bool(resets) and all(isinstance(value, ModuleType) and value.__name__ not in own for value in held)


def launch_folder() -> Path:
    """The folder in which `jupyter` was started. A relative path typed on that command line starts here."""
    import psutil

    # The kernel itself starts in the notebook's folder, and $PWD is stale unless a shell started Jupyter.
    try:
        return Path(psutil.Process(os.getppid()).cwd())
    except psutil.Error:
        return Path.cwd()
