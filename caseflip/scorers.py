"""Built-in scorers."""

from caseflip._scorers.equality import exact

__all__ = ["exact"]
