"""The built-in scorers. Each is a function that returns a `Builtin`, and scores a public `Result`.

`caseflip.scorers` exports them, and `_run` imports `builtin` and `returned`. Read `builtin.py` first, and then
`numbers.py` for an example. The judges (`judge`, `grounded`, `no_worse`) share `asking.py` and `evidence.py`.
"""
