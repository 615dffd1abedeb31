"""Every name here is promised to users. The list may grow; nothing in it may change or go."""

import pytest

import caseflip as cf

NAMES = {
    cf: "Case Cassette Comparison EvalError EvalSet EvalWarning Result Run Score ScriptedModel Target Verdict "
    "accept aevaluate compare evaluate from_traffic investigate notebook rescore scorers users views",
    cf.users: "scripted simulated",
    cf.notebook: "export launch_folder start table two_runs",
    cf.scorers: "citations contains covers_points each_turn exact judge matches must_cite number path pauses tools "
    "well_formed grounded no_worse snapshot when",
    cf.views: "by_label by_node by_tag cases cheaper_and_broken confusion coverage edges failing_differently ledger "
    "mistakes money paths plot_by_node plot_flips plot_graph plot_node_changes reliability rerouted "
    "side_by_side transitions first_failures history plot_history plot_tradeoff",
}


@pytest.mark.parametrize("module", NAMES, ids=lambda module: module.__name__)
def test_names(module):
    assert set(NAMES[module].split()) <= set(module.__all__)
    assert all(hasattr(module, name) for name in module.__all__)
