"""What happened to each case between two runs. Nothing here imports langgraph.

`Comparison` is what users see, and other packages read `ComparisonData` and its `Pair`s. They also use `money` and
`stats`. Read `comparison_data.py` first, and then `pairs.py` and `movement.py`, which give each case its outcome.
"""
