"""One adapter for each kind of call. It stands in for the method that would go out, and asks the Player.

Only `recordings` and `session` import it. Read `patches.py` first: it installs the adapters for LangChain's classes.
`sdk_calls.py` takes what passes those, from the transport. `live_call`, `inner_calls` and `source` serve them all.
"""
