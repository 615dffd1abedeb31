"""Leads: where the two runs of a broken case first differ in a way that passing cases do not.

Others import `causes.py`, which is the file to read first. `step_diff.py` and `tool_diff.py` find the differences
in one case, and `leads.py` chooses among them. `_summary/sentences.py` words a cause.
"""
