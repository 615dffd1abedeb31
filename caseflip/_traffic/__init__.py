"""Real conversations as an eval set: `readers/` finds them, and the rest cuts, chooses and redacts their turns.

Others import `importing`. Read that first, and then `turns.py`.
"""
