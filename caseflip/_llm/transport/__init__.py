"""Seeing the HTTP requests that a case makes, and reading those that go to a model.

Others hold `watch.watching` while cases run, and get an `Outgoing` for each request: through
`ActiveCase.on_request` to stop it, or through `watch.watchers` to hear or give its answer. Read `outgoing.py` first.
`apis.py` says which requests are model calls, `replies.py` reads their answers, and `as_langchain.py` tells a
callback handler of them.
"""
