"""Making a version ready to run cases: from an object in memory, or from git in a folder and a process of its own.

The rest of `_investigate` and the front ends import `version`, `in_memory`, `from_git` and `recipe`. Read `version.py`
first, and then `from_git.py`.
"""
