"""Choosing the recording that answers a request, and explaining a miss.

The player and the adapters import it. Read `matching.py` first.
"""
