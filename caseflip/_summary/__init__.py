"""The counts and sentences that the views and the reports share. They decide nothing, and need no pandas.

`views` and `_report` may import any file here. Read `sentences.py` first: a sentence that is worded there, as plain
text, reaches every report through `_report/overview.py`.
"""
