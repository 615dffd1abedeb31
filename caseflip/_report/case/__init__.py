"""One case, step by step, in one version or in two side by side.

Others import `view` and `as_text`. Read `view.py` first, and then `transcript.py`.
"""
