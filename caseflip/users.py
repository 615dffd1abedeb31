"""Built-in users, for `Target(user=...)`. `scripted` is a user; `simulated` is called with a model and returns one."""

from caseflip._users.scripted import scripted
from caseflip._users.simulated import simulated

__all__ = ["scripted", "simulated"]
