"""Taking a set through a graph: evaluating, rescoring, resuming and timeouts.

The front ends call `evaluate` and `rescore`; an investigation also uses `sampling`, `scoring` and `header`. Read
`evaluate.py` first. `runner.py` works through many cases, and `execution.py` through one.
"""
