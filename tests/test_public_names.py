"""Every name and argument here is promised to users. The list may grow; nothing in it may change or go."""

import inspect
from functools import reduce

import pytest

import caseflip as cf

RUNNING = (
    "(target, evalset, scorers=None, *, name=None, out=None, resume=False, repeats=1, concurrency=1, timeout=None, "
    "cassette=None, executor=None, tracing=False)"
)
GATE = "(self, *, allow_broken=(), max_drop=None, protect=(), max_cost_increase=None, same_paths=False)"
SIGNATURES = {
    "Case": "(id, input, expected=None, *, reason='', tags=(), retired=None, extra=None)",
    "Cassette": "(path, mode='replay')",
    "Comparison.check": GATE,
    "Comparison.verdict": GATE,
    "Comparison.write": "(self, directory, *, verdict=None)",
    "EvalSet": "(cases, *, name='', version='', pins=())",
    "EvalSet.from_frame": "(frame, *, input=None, expected=None, id=None)",
    "EvalSet.load": "(path, *, input=None, expected=None, id=None, encoding=None, columns=None)",
    "EvalSet.save": "(self, path)",
    "EvalSet.select": "(self, *, ids=None, tags=None, sample=None, seed=0)",
    "Run.load": "(path)",
    "Run.save": "(self, path)",
    "Score": "(value, *, passed, note='')",
    "Target": "(graph, *, input=None, answer=None, config=None, context=None, replies=None, use_async=None)",
    "aevaluate": RUNNING,
    "compare": "(old, new)",
    "evaluate": RUNNING,
    "rescore": "(run, evalset, scorers=None, *, cassette=None)",
}
NAMES = {
    cf: "Case Cassette Comparison EvalError EvalSet Run Score ScriptedModel Target aevaluate compare evaluate notebook "
    "rescore scorers views",
    cf.notebook: "export launch_folder start table two_runs",
    cf.scorers: "citations contains covers_points exact judge matches must_cite path tools well_formed",
    cf.views: "by_label by_node by_tag cases cheaper_and_broken confusion coverage edges failing_differently ledger "
    "mistakes money paths plot_by_node plot_flips plot_graph plot_node_changes rerouted side_by_side transitions",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    parameters = inspect.signature(reduce(getattr, name.split("."), cf)).parameters.values()
    assert str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters])) == SIGNATURES[name]


@pytest.mark.parametrize("module", NAMES, ids=lambda module: module.__name__)
def test_names(module):
    assert sorted(module.__all__) == NAMES[module].split()
    assert all(hasattr(module, name) for name in module.__all__)
