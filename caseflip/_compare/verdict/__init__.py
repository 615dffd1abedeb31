"""Pass, fail or undecided: a pure function of a comparison and the user's limits.

Others import `Verdict` and `decide` from `verdict.py`, which is the file to read first, and `Gate`. `decide` lists
the checks, and each yields `Finding`s with their reasons. `gate.py` only validates the limits: `cost_limits.py` and
`drop_limits.py` judge by them, and `gaps.py` says what keeps a comparison from being evidence.
"""
