"""The search for the edit at fault: undoing edits in a copy until the broken cases pass again.

Only `investigation` imports it, through `blaming`. Read `bisection.py` first: it is the search, with no files.
"""
