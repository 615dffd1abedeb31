"""Running two versions, confirming what flipped, and finding the edit at fault.

The front ends import `investigation`, which is the file to read first, and `revisions`. `samples.py` gets results
from a version, and `saved_results.py` keeps them through an interruption.
"""
