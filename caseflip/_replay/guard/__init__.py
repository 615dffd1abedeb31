"""Keeping a recorded turn from acting on the world: no tool runs, and no request that could change something is sent.

`_replay/guarding.py` puts a `Guard` around a case, and `adapters/recorded_tools.py` leads tool calls to it. Read
`guard.py` first. It asks `outputs.py` for a call's output, `requests.py` about a request, and `functions.py` for the
tools that exist.
"""
