"""Running cases in other processes, and bringing each result back exactly once.

`_run` imports `dispatch`, and the command line imports `pools`. Read `dispatch.py` first: it is the parent's side,
and `worker.py` is the other.
"""
