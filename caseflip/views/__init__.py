"""Tables and charts of stored runs: plain, unrounded DataFrames, and matplotlib Axes."""

from caseflip.views._costs import by_node, ledger, money

__all__ = ["by_node", "ledger", "money"]
