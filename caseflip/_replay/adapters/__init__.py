"""One adapter for each kind of call. It stands in for the method that would go out, and asks the Player.

Only `recordings` and `session` import it. Read `patches.py` first: it installs every adapter. `tools.py` is the
shortest one to copy for a new kind of call. `live_call`, `inner_calls` and `source` serve them all.
"""
