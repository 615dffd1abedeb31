"""Moved to fresh.py."""

from caseflip._usercode.fresh import OwnImports

__all__ = ["OwnImports"]
