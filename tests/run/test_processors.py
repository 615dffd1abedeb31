"""The count of processors is cached while cases run, and no longer."""

import os

import recorded_turns
from small_graphs import always, answering, cases_of

import caseflip as cf


def test_a_run_asks_the_system_once(monkeypatch):
    asked = []
    monkeypatch.setattr(os, "cpu_count", lambda: asked.append(1) or 3)
    run = cf.evaluate(answering(lambda text: os.cpu_count()), cases_of("a", "b"), [always])
    assert ([result.answer for result in run.results], len(asked)) == ([3, 3], 1)


def test_the_cache_ends_with_a_recorded_turn_whose_other_patches_stay():
    before = os.cpu_count
    recorded_turns.result_of(recorded_turns.agent(), recorded_turns.turn([recorded_turns.call("refund", "1")]))
    assert os.cpu_count is before and not hasattr(before, "cache_info")
