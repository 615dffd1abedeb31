"""A person's verdicts on a sample of results, and how well the scorers agree with them.

Only the command line imports it. Read `sample.py` first, and then `agreement.py`.
"""
