"""The built-in users, who take the other side of a conversation.

`caseflip.users` exports them, and `_run` imports `builtin`. Read `builtin.py` first.
"""
