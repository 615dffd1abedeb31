"""Eval sets: reading them from files, choosing from them, linting and converting them.

Others import `evalset`; the command line also imports `linting`, `history` and `converting`. Read `evalset.py`
first, and then `reading.py`.
"""
