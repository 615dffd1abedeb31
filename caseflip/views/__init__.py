"""Tables and charts of stored runs: plain, unrounded DataFrames, and matplotlib Axes."""

from caseflip.views._bars import plot_by_node, plot_flips, plot_node_changes
from caseflip.views._cases import cases, cheaper_and_broken, failing_differently, rerouted
from caseflip.views._costs import by_node, ledger, money
from caseflip.views._edges import coverage, edges
from caseflip.views._history import first_failures, history, plot_history
from caseflip.views._outcomes import by_label, by_tag, confusion, mistakes, transitions
from caseflip.views._picture import plot_graph
from caseflip.views._reliability import reliability
from caseflip.views._routes import paths
from caseflip.views._variants import plot_tradeoff, side_by_side

__all__ = [
    "by_label",
    "by_node",
    "by_tag",
    "cases",
    "cheaper_and_broken",
    "confusion",
    "coverage",
    "edges",
    "failing_differently",
    "first_failures",
    "history",
    "ledger",
    "mistakes",
    "money",
    "paths",
    "plot_by_node",
    "plot_flips",
    "plot_graph",
    "plot_history",
    "plot_node_changes",
    "plot_tradeoff",
    "reliability",
    "rerouted",
    "side_by_side",
    "transitions",
]
