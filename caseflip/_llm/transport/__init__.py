"""Seeing the HTTP requests that a case makes, and reading those that go to a model.

Others hold `watch.watching` while cases run, and get an `Outgoing` for each request: through
`ActiveCase.on_request` to stop it, or through `watch.watchers` to hear or give its answer. Read `outgoing.py` first.
`apis.py` says which requests are model calls, and `replies.py` reads their answers.
"""
