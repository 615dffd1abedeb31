"""Reading the code under test as it is now, however long the kernel has lived."""

import sys
from pathlib import Path
from types import ModuleType


def load_afresh(file: str) -> ModuleType:
    """A new module from `file`, which a later `import` gets too.

    `importlib.reload` would keep whatever an earlier run added to the module.
    """
    path = Path(file).resolve()
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path)
    # From the source: a compiled file is matched by the second and the size, so it would hide a quick, small edit.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
