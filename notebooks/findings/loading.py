"""Reading the code under test as it is now, however long the kernel has lived."""

import sys
from pathlib import Path
from types import ModuleType

from caseflip import EvalError
from caseflip._base.ownership import own_modules
from caseflip._usercode.fresh import forget_modules
from caseflip._usercode.loading import load_object, put_first_on_path
from findings.display import Mistake


def load_afresh(file: str) -> ModuleType:
    """A new module from `file`, which a later `import` gets too. Your files that it imports are read again as well.

    `importlib.reload` would keep whatever an earlier run added to the module.
    """
    path = Path(file)
    # By its name too, since an installed copy of evalkit may have been imported.
    loaded = {*own_modules(), path.stem} & sys.modules.keys()
    forget_modules(name for name in loaded if name.partition(".")[0] != __package__)
    put_first_on_path(path.resolve().parent)
    try:
        return sys.modules[load_object(f"{file}:__name__")]
    except EvalError as error:
        raise Mistake(error) from error
