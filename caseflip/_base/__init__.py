"""Plumbing that knows nothing of agents: errors, files, text, git, fingerprints, the append-only log, the JSON form.

Any package may import any file here. Read `errors.py` first, and then `wrapping.py`.
"""
