"""The records that the rest share: a case, a result, a step and a run, and their stored form.

`Result` and `Run` are what users see. Other packages work on `ResultData` and `RunData`, and write a result only
through `Draft`. Read `stored.py` first, and then `result_data.py`.
"""
